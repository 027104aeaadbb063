"""Registered metrics."""

from pimae.evaluation import completion, episodes, indoor, kitti, losses

__all__ = ['completion', 'episodes', 'indoor', 'kitti', 'losses']
