"""Top models, which wire a backbone, a neck and heads together."""

from pimae.models.tasks import pretraining, threedetr

__all__ = ['pretraining', 'threedetr']
