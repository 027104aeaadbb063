"""Encoders."""

from pimae.models.backbones import pimae, threedetr

__all__ = ['pimae', 'threedetr']
