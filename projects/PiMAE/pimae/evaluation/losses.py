"""The score of a pre-training model."""

from collections.abc import Sequence
from statistics import fmean

from mmengine.evaluator import BaseMetric

from pimae.registry import METRICS


@METRICS.register_module()
class LossMetric(BaseMetric):
    """The mean over frames of each loss that the model reports, and their sum as ``loss``."""

    default_prefix = 'pretrain'

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        means = {name: fmean(frame[name] for frame in results) for name in results[0]}
        return {'loss': sum(means.values()), **means}
