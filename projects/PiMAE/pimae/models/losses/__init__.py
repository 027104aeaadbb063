"""Losses, with their matching."""

from pimae.models.losses import monodetr, set_prediction

__all__ = ['monodetr', 'set_prediction']
