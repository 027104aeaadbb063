"""Predictions, their targets and their losses."""

from pimae.models.heads import reconstruction

__all__ = ['reconstruction']
