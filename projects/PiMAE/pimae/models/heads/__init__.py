"""Predictions, their targets and their losses."""

from pimae.models.heads import (
    anchored,
    detr,
    groupfree3d,
    monodetr,
    reconstruction,
    refining,
    surroundings,
    threedetr,
)

__all__ = [
    'anchored',
    'detr',
    'groupfree3d',
    'monodetr',
    'reconstruction',
    'refining',
    'surroundings',
    'threedetr',
]
