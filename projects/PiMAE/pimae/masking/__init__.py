"""Which tokens of each modality are hidden (PiMAE section 3.2), and holes in whole clouds."""

from pimae.masking.holes import Holes
from pimae.masking.strategies import ComplementMasking, RandomMasking, UniformMasking

__all__ = ['ComplementMasking', 'Holes', 'RandomMasking', 'UniformMasking']
