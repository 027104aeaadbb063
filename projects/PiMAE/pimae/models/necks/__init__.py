"""What lies between an encoder and the heads."""

from pimae.models.necks import pimae, seeds

__all__ = ['pimae', 'seeds']
