"""Registered metrics."""

from pimae.evaluation import indoor, losses

__all__ = ['indoor', 'losses']
