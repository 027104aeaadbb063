"""What lies between an encoder and the heads."""

from pimae.models.necks import pimae

__all__ = ['pimae']
