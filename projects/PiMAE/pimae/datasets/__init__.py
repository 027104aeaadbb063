"""Registered data sets and transforms."""

from pimae.datasets import augments, indoor, indoor_transforms, paired, workers

__all__ = ['augments', 'indoor', 'indoor_transforms', 'paired', 'workers']
