"""Encoders."""

from pimae.models.backbones import pimae

__all__ = ['pimae']
