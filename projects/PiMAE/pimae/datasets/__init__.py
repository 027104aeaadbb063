"""Registered data sets and transforms."""

from pimae.datasets import augments, paired

__all__ = ['augments', 'paired']
