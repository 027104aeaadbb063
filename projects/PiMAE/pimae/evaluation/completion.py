"""Scores of whole completed clouds, in PoinTr's conventions, and the baselines without learning."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from scipy.interpolate import griddata
from scipy.spatial import QhullError
from torch import Tensor

from pimae import ops
from pimae.io.camera import back_project
from pimae.registry import METRICS

SCORES = ('cd_l1', 'cd_l2', 'f_score', 'hausdorff')


def score_cloud(cloud: Tensor, truth: Tensor, threshold: float = 0.01) -> dict[str, float]:
    """Compare ``cloud`` (M, 3) with ``truth`` (N, 3), in the truth's unit sphere.

    With d the distance to the other cloud's nearest point: ``cd_l1`` is half the sum of the two
    means of d, ``cd_l2`` the sum of the two means of d squared, ``f_score`` counts d under
    ``threshold``, and ``hausdorff`` is the largest d.
    """
    radius = (truth - truth.mean(0)).norm(dim=1).max()
    there, back = (side[0].sqrt() / radius for side in ops.chamfer(cloud[None], truth[None]))
    precision, recall = ((side < threshold).float().mean() for side in (there, back))
    values = (
        (there.mean() + back.mean()) / 2,
        there.square().mean() + back.square().mean(),
        2 * precision * recall / (precision + recall).clamp(min=1e-12),
        torch.maximum(there.max(), back.max()),
    )
    return dict(zip(SCORES, torch.stack(values).tolist(), strict=True))


def interpolate_cloud(
    points: Tensor, count: int, camera: Tensor | None, image_size: tuple[int, int]
) -> Tensor:
    """``count`` more points for a cloud (N, 3), by geometry alone.

    With a ``camera`` (3, 4), inverse depth is interpolated over the image, which is exact on a
    plane and fills holes. Without one, the new points lie midway between neighbours.
    """
    candidates = None if camera is None else _fill_image(points, 4 * count, camera, image_size)
    if candidates is None:
        neighbours = min(max(math.ceil(4 * count / len(points)), 8) + 1, len(points))
        near = ops.knn(points[None], points[None], neighbours).indices[0, :, 1:]
        candidates = ((points[:, None] + points[near]) / 2).flatten(0, 1)
    return candidates[ops.farthest_point_sample(candidates[None], count)[0]]


def _fill_image(
    points: Tensor, count: int, camera: Tensor, image_size: tuple[int, int]
) -> Tensor | None:
    """About ``count`` points on a grid of rays, or ``None`` if the image shows no triangle."""
    pixels, depth, valid = (x[0].cpu() for x in ops.project(points[None], camera[None], image_size))
    known, inverse = pixels[valid].numpy(), 1 / depth[valid].numpy()
    steps = (np.arange(side := math.ceil(math.sqrt(count))) + 0.5) / side
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * image_size[::-1] - 0.5
    try:
        inside = griddata(known, inverse, grid, 'linear')
    except (QhullError, ValueError):
        return None
    filled = np.where(np.isnan(inside), griddata(known, inverse, grid, 'nearest'), inside)
    return torch.from_numpy(back_project(grid, 1 / filled, camera.cpu().numpy())).to(points)


@METRICS.register_module()
class CompletionMetric(BaseMetric):
    """The mean of each score over the frames, as ``<cloud>/<score>``.

    The clouds are those that the model returns, its ``input``, and an ``interpolation`` of that.

    Args:
        threshold: Of the F-score, in radii of the true cloud.
        prefix: Put before every key.
    """

    def __init__(self, threshold: float = 0.01, prefix: str = ''):
        self.default_prefix = prefix
        super().__init__()
        self.threshold = threshold

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            measured, clouds = sample['input'], sample['completed']
            count = len(clouds['completion']) - len(measured)
            filled = interpolate_cloud(measured, count, sample['camera'], sample['image_size'])
            clouds = {**clouds, 'interpolation': torch.cat([measured, filled]), 'input': measured}
            truth = sample['truth']
            scores = {name: score_cloud(x, truth, self.threshold) for name, x in clouds.items()}
            self.results.append(dict(scores=scores, sizes=(len(measured), count, len(truth))))

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        by_cloud = defaultdict(list)
        for result in results:
            for name, scores in result['scores'].items():
                by_cloud[name].append(scores)
        measured, new, true = results[0]['sizes']
        lines = [
            f'{len(results)} clouds of {measured} measured and {new} new points against {true} '
            "true ones. Distances x 1000, in the true cloud's unit sphere",
            f'{"":<14}{"CD-L1":>10}{"CD-L2":>10}{f"F@{self.threshold:g}":>10}{"Hausdorff":>10}',
        ]
        metrics = {}
        for name, rows in by_cloud.items():
            means = {score: fmean(row[score] for row in rows) for score in SCORES}
            metrics.update({f'{name}/{score}': mean for score, mean in means.items()})
            shown = (mean * (1 if score == 'f_score' else 1000) for score, mean in means.items())
            lines.append(f'{name:<14}' + ''.join(f'{value:>10.3f}' for value in shown))
        print_log('\n'.join(lines), 'current')
        return metrics
