"""Predictions, their targets and their losses."""

from pimae.models.heads import groupfree3d, reconstruction, refining, threedetr

__all__ = ['groupfree3d', 'reconstruction', 'refining', 'threedetr']
