"""What lies between an encoder and the heads."""

from pimae.models.necks import depth, depth_aware, pimae, seeds

__all__ = ['depth', 'depth_aware', 'pimae', 'seeds']
