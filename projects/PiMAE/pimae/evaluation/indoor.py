"""Average precision of 3D boxes by mmdet3d's indoor rule, with no loop over detections."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from pimae.registry import METRICS


class _Scene(NamedTuple):
    """D detections, judged at K thresholds, and the labels of the true boxes."""

    scores: np.ndarray  # (D,)
    labels: np.ndarray  # (D,)
    hits: np.ndarray  # (D, K)
    true_labels: np.ndarray


@METRICS.register_module()
class IndoorMetric(BaseMetric):
    """The scores and key names of mmdet3d's ``IndoorMetric``.

    A class with no true box is left out of the keys and of the means. Equal scores rank in the
    order of the data set, so the result depends on neither the batch size nor the processes.
    """

    default_prefix = ''

    def __init__(self, iou_thr: float | Sequence[float] = (0.25, 0.5), **kwargs: Any):
        super().__init__(**kwargs)
        self.thresholds = np.atleast_1d(iou_thr).tolist()

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            self.results.append(self._judge(sample['pred_instances_3d'], sample['eval_ann_info']))

    def _judge(self, found: dict, truth: dict) -> _Scene:
        """Each detection claims the true box of its class that it overlaps most.

        It is a hit if the overlap exceeds the threshold and no better detection's claim did.
        """
        scores = found['scores_3d'].float().numpy(force=True)
        order = np.argsort(-scores, kind='stable')
        labels = found['labels_3d'].numpy(force=True)[order]
        true_labels = np.asarray(truth['gt_labels_3d'], dtype=np.int64)
        hits = np.zeros((len(order), len(self.thresholds)), bool)
        if len(order) and len(true_labels):
            boxes = found['bboxes_3d'].to('cpu')
            overlaps = boxes.overlaps(boxes, truth['gt_bboxes_3d']).numpy(force=True)[order]
            overlaps = np.where(labels[:, None] == true_labels, np.nan_to_num(overlaps), -1)
            claimed, best = overlaps.argmax(1), overlaps.max(1)
            for column, threshold in enumerate(self.thresholds):
                close = np.flatnonzero(best > threshold)
                hits[close[np.unique(claimed[close], return_index=True)[1]], column] = True
        return _Scene(scores[order], labels, hits, true_labels)

    def compute_metrics(self, results: list[_Scene]) -> dict[str, float]:
        scores, labels, hits, true_labels = map(np.concatenate, zip(*results, strict=True))
        order = np.argsort(-scores, kind='stable')
        labels, hits = labels[order], hits[order]
        classes = self.dataset_meta['classes']
        counts = {name: int((true_labels == label).sum()) for label, name in enumerate(classes)}
        scored = {name: label for label, name in enumerate(classes) if counts[name]}

        metrics = {}
        for column, threshold in enumerate(self.thresholds if scored else []):
            for name, label in scored.items():
                ranks = np.flatnonzero(hits[labels == label, column]) + 1
                precision = np.arange(1, len(ranks) + 1) / ranks
                area = np.maximum.accumulate(precision[::-1]).sum()
                metrics[f'{name}_AP_{threshold:.2f}'] = float(area / counts[name])
                metrics[f'{name}_rec_{threshold:.2f}'] = len(ranks) / counts[name]
            for mean, part in (('mAP', 'AP'), ('mAR', 'rec')):
                values = (metrics[f'{name}_{part}_{threshold:.2f}'] for name in scored)
                metrics[f'{mean}_{threshold:.2f}'] = fmean(values)
        print_log(f'{self._describe_labels()}\n{self._table(metrics, counts)}', 'current')
        return metrics

    def _describe_labels(self) -> str:
        """SUN RGB-D has two versions of its labels, and scores on one do not hold on the other."""
        recipe = self.dataset_meta.get('recipe', {})
        if recipe.get('kind') == 'sunrgbd':
            return f'Scores on SUN RGB-D with {recipe["labels"]} labels:'
        if 'kind' in recipe:
            return f'Scores on a set made by `pimae prepare {recipe["kind"]}`:'
        return 'Scores on a set that does not record the version of its labels:'

    def _table(self, metrics: dict[str, float], counts: dict[str, int]) -> str:
        width = max(len(name) for name in [*counts, 'class'])
        levels = [f'{threshold:.2f}' for threshold in self.thresholds]

        def line(name: str, count: object, cells: list[str]) -> str:
            return f'{name:<{width}} {count:>7}' + ''.join(f'  {cell:>7}' for cell in cells)

        def row(name: str, count: int, *keys: str) -> str:
            if not count:
                return line(name, count, ['not scored'])
            return line(name, count, [f'{metrics[f"{k}_{at}"]:.4f}' for at in levels for k in keys])

        lines = [line('class', 'boxes', [f'{k}_{at}' for at in levels for k in ('AP', 'AR')])]
        lines += [row(name, count, f'{name}_AP', f'{name}_rec') for name, count in counts.items()]
        return '\n'.join([*lines, row('mean', sum(counts.values()), 'mAP', 'mAR')])
