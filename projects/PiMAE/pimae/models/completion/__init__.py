"""The parts of ObitoNet (arXiv 2412.18775), which completes a cloud with a photograph."""

from pimae.models.completion import image_encoders, staged

__all__ = ['image_encoders', 'staged']
