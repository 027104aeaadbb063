"""Indoor evaluation beside mmdet3d's, on made-up scenes of about 250 detections each."""

import logging
from collections.abc import Iterator

import torch
from mmdet3d.evaluation import IndoorMetric as StockMetric
from mmdet3d.structures import DepthInstance3DBoxes
from mmengine.evaluator import BaseMetric
from mmengine.logging import MMLogger

from pimae.bench.measure import Row, measure
from pimae.evaluation.indoor import IndoorMetric

CLASSES = tuple('abcdefghij')


def make_scenes(count: int, seed: int = 0) -> list[dict]:
    """Up to 8 true boxes, and 25 guesses near them or anywhere, each given once for every class."""
    generator = torch.Generator().manual_seed(seed)

    def draw(*shape: int) -> torch.Tensor:
        return torch.rand(*shape, generator=generator)

    scenes = []
    for index in range(count):
        boxes = draw(13, 7) * torch.tensor([5, 5, 0.5, 1.5, 1.5, 1, 6]) + 0.3
        labels = (draw(13) * len(CLASSES)).long()
        source = (draw(25) * 13).long()
        guesses = boxes[source] + (draw(25, 7) - 0.5) * 0.5
        scores = draw(len(CLASSES), 25) + (torch.arange(len(CLASSES))[:, None] == labels[source])
        found = {
            'bboxes_3d': DepthInstance3DBoxes(guesses.repeat(len(CLASSES), 1)),
            'scores_3d': scores.flatten() / 2,
            'labels_3d': torch.arange(len(CLASSES)).repeat_interleave(25),
        }
        truth = {
            'gt_bboxes_3d': DepthInstance3DBoxes(boxes[: index % 9]),
            'gt_labels_3d': labels[: index % 9].numpy(),
        }
        scenes.append({'pred_instances_3d': found, 'eval_ann_info': truth})
    return scenes


def score(metric: BaseMetric, scenes: list[dict], **metainfo: object) -> dict[str, float]:
    metric.dataset_meta = {'classes': CLASSES, **metainfo}
    metric.process({}, scenes)
    return metric.evaluate(len(scenes))


def run() -> Iterator[Row]:
    scenes = make_scenes(100)
    MMLogger.get_current_instance().setLevel(logging.ERROR)
    seconds, peak_mb = measure(lambda: score(IndoorMetric(), scenes))
    stock = measure(lambda: score(StockMetric(), scenes), repeats=1).seconds
    name = 'evaluation/indoor scene'
    yield Row(name, seconds / len(scenes), peak_mb, "mmdet3d's IndoorMetric", stock / seconds)
