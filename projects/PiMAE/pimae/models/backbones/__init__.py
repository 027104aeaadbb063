"""Encoders."""

from pimae.models.backbones import pimae, pointnet2, resnet, threedetr

__all__ = ['pimae', 'pointnet2', 'resnet', 'threedetr']
