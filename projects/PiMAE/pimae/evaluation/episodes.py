"""Few-shot accuracy: N-way K-shot episodes over features that are computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from scipy import stats
from torch import Tensor

from pimae.errors import UserError
from pimae.layers.probe import classify
from pimae.registry import METRICS

_EPISODES_AT_ONCE = 200  # bounds the memory


@dataclass(frozen=True)
class Episodes:
    """A protocol. Episode ``i`` depends only on the seed, on ``i`` and on the labels.

    Attributes:
        queries: Images to classify, per class.
        count: How many episodes.
    """

    ways: int = 5
    shots: int = 1
    queries: int = 15
    count: int = 600
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.ways, self.count) < 2 or min(self.shots, self.queries) < 1 or self.seed < 0:
            raise UserError(f'{self}: needs 2 ways, 2 episodes, 1 shot, 1 query and a seed from 0')

    def usable_classes(self, sizes: Sequence[int] | np.ndarray) -> np.ndarray:
        """The classes, given the size of each, that have enough images for an episode."""
        usable = np.flatnonzero(np.asarray(sizes) >= self.shots + self.queries)
        if len(usable) < self.ways:
            raise UserError(
                f'{self.ways}-way {self.shots}-shot episodes with {self.queries} queries need '
                f'{self.ways} held-out classes of {self.shots + self.queries} images, and there '
                f"are {len(usable)}. Lower the evaluators' ways, shots or queries"
            )
        return usable

    def draw(self, labels: np.ndarray) -> np.ndarray:
        """(count, ways, queries + shots) indices into ``labels``; the queries come first."""
        members = [np.flatnonzero(labels == c) for c in self.usable_classes(np.bincount(labels))]
        drawn = np.empty((self.count, self.ways, self.queries + self.shots), np.int64)
        for index, episode in enumerate(drawn):
            random = np.random.default_rng([self.seed, index])
            for row, label in enumerate(random.choice(len(members), self.ways, replace=False)):
                episode[row] = random.permutation(members[label])[: drawn.shape[2]]
        return drawn

    def solve(self, features: Tensor, labels: np.ndarray) -> np.ndarray:
        """Each episode's accuracy in percent, from the (N, C) ``features`` of N images."""
        ways, accuracies = torch.arange(self.ways), []
        for drawn in torch.from_numpy(self.draw(labels)).split(_EPISODES_AT_ONCE):
            parts = drawn.split([self.queries, self.shots], dim=2)
            queries, support = (features[part.flatten(1)] for part in parts)
            logits = classify(support, ways.repeat_interleave(self.shots), queries)
            right = logits.argmax(-1) == ways.repeat_interleave(self.queries)
            accuracies.append(100 * right.double().mean(1))
        return torch.cat(accuracies).numpy()


def mean_and_interval(values: np.ndarray) -> tuple[float, float]:
    """The mean, and the half-width of its 95% Student-t interval."""
    return float(values.mean()), float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))


@METRICS.register_module()
class EpisodeMetric(BaseMetric):
    """Accuracy in percent as ``5way_1shot``, and its 95% half-width as ``5way_1shot_ci95``.

    Args:
        shots: Each gives one pair of scores.
        **protocol: The other fields of :class:`Episodes`.
    """

    default_prefix = 'fewshot'

    def __init__(self, shots: int | Sequence[int] = (1, 5), **protocol: Any):
        super().__init__()
        self.protocols = [Episodes(shots=int(k), **protocol) for k in np.atleast_1d(shots)]

    @property
    def dataset_meta(self) -> dict | None:
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, meta: dict) -> None:
        """The Runner sets this before training, so a split that is too small costs no time."""
        self._dataset_meta = meta
        for protocol in self.protocols:
            usable = [meta['classes'][i] for i in protocol.usable_classes(meta['counts'])]
            print_log(
                f'{protocol.shots}-shot episodes draw on the {len(usable)} of '
                f'{len(meta["classes"])} {meta["split"]} classes that are large enough: '
                f'{", ".join(usable)}',
                'current',
            )

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        self.results.extend((one['feature'].numpy(), one['label']) for one in data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        features, labels = map(np.array, zip(*results, strict=True))
        scores = {}
        for protocol in self.protocols:
            name = f'{protocol.ways}way_{protocol.shots}shot'
            accuracies = protocol.solve(torch.from_numpy(features), labels)
            scores[name], scores[f'{name}_ci95'] = mean_and_interval(accuracies)
        return scores
