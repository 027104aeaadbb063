"""Which tokens of each modality are hidden (PiMAE section 3.2)."""

from pimae.masking.strategies import ComplementMasking, RandomMasking, UniformMasking

__all__ = ['ComplementMasking', 'RandomMasking', 'UniformMasking']
