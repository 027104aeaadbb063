"""Registered metrics."""

from pimae.evaluation import losses

__all__ = ['losses']
