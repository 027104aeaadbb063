"""Losses, with their matching."""

from pimae.models.losses import set_prediction

__all__ = ['set_prediction']
