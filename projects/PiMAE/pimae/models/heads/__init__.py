"""Predictions, their targets and their losses."""

from pimae.models.heads import reconstruction, refining, threedetr

__all__ = ['reconstruction', 'refining', 'threedetr']
