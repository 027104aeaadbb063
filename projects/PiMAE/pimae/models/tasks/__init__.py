"""Top models, which wire a backbone, a neck and heads together."""

from pimae.models.tasks import (
    detr,
    fewshot,
    known_centres,
    monodetr,
    obitonet,
    pretraining,
    threedetr,
)

__all__ = ['detr', 'fewshot', 'known_centres', 'monodetr', 'obitonet', 'pretraining', 'threedetr']
