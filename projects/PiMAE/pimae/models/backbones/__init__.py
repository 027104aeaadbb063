"""Encoders."""

from pimae.models.backbones import pimae, resnet, threedetr

__all__ = ['pimae', 'resnet', 'threedetr']
