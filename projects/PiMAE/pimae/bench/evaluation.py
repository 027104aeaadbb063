"""Each metric on made-up results, from its first sample to its scores."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from mmdet.evaluation import CocoMetric
from mmdet3d.evaluation import IndoorMetric as StockMetric
from mmdet3d.structures import CameraInstance3DBoxes, DepthInstance3DBoxes
from mmengine.evaluator import BaseMetric

from pimae.bench import sources
from pimae.bench.measure import Row, compare
from pimae.evaluation.completion import CompletionMetric
from pimae.evaluation.episodes import EpisodeMetric
from pimae.evaluation.indoor import IndoorMetric
from pimae.evaluation.kitti import KittiMetric
from pimae.evaluation.losses import LossMetric

CLASSES = tuple('abcdefghij')


def time_metrics() -> Iterator[Row]:
    def row(name: str, kind: type, samples: list, stock: type | None = None, **meta: Any) -> Row:
        peers = {"mmdet3d's metric": lambda: score(stock(), samples, **meta)} if stock else {}
        name = f'evaluation/{name}, one of {len(samples)}'
        return compare(name, lambda: score(kind(), samples, **meta), peers, len(samples))

    yield row('indoor, 250 detections', IndoorMetric, make_scenes(100), StockMetric)
    crowded = make_scenes(4, boxes=200, guesses=256)
    yield row('indoor, 2,560 detections, 200 boxes', IndoorMetric, crowded, StockMetric)
    for frames in (20, 1000):
        yield row('KITTI, 5 cars', KittiMetric, _streets(frames), classes=['Car'])
    for frames in (10, 100):
        yield row("mmdet's COCO, 100 detections", CocoMetric, _images(frames))
    for images in (20, 600):
        meta: dict = dict(classes=list(map(str, range(20))), counts=[images] * 20, split='test')
        features = enumerate(torch.randn(20 * images, 256))
        samples = [dict(feature=feature, label=index % 20) for index, feature in features]
        yield row('1,200 episodes, an image', EpisodeMetric, samples, **meta)
    for points in (2048, 16_384):
        yield row(f'completion, {points:,} points', CompletionMetric, [_completed(points)])
    yield row('pre-training losses', LossMetric, [dict(loss_points=1.0, loss_image=1.0)] * 5000)


def score(metric: BaseMetric, samples: list[dict], **metainfo: object) -> dict[str, float]:
    metric.dataset_meta = {'classes': CLASSES, **metainfo}
    metric.process({}, samples)
    return metric.evaluate(len(samples))


def make_scenes(count: int, seed: int = 0, boxes: int | None = None, guesses: int = 25) -> list:
    """Scenes with guesses near their true boxes or anywhere, each given once for every class.

    Args:
        boxes: How many are true; by default from 0 to 8.
    """
    draw = partial(torch.rand, generator=torch.Generator().manual_seed(seed))
    scenes, places = [], (boxes or 8) + 5
    for index in range(count):
        solids = draw(places, 7) * torch.tensor([5, 5, 0.5, 1.5, 1.5, 1, 6]) + 0.3
        labels = (draw(places) * len(CLASSES)).long()
        source = (draw(guesses) * places).long()
        near = solids[source] + (draw(guesses, 7) - 0.5) * 0.5
        right = torch.arange(len(CLASSES))[:, None] == labels[source]
        found = {
            'bboxes_3d': DepthInstance3DBoxes(near.repeat(len(CLASSES), 1)),
            'scores_3d': (draw(len(CLASSES), guesses) + right).flatten() / 2,
            'labels_3d': torch.arange(len(CLASSES)).repeat_interleave(guesses),
        }
        truth = {
            'gt_bboxes_3d': DepthInstance3DBoxes(solids[: boxes or index % 9]),
            'gt_labels_3d': labels[: boxes or index % 9].numpy(),
        }
        scenes.append({'pred_instances_3d': found, 'eval_ann_info': truth})
    return scenes


def _streets(count: int) -> list[dict]:
    rng, samples = np.random.default_rng(0), []
    for _ in range(count):
        cars = sources.street(rng)
        boxes = [rng.normal(cars['location'], 0.2), cars['dimensions'], cars['rotation_y']]
        found = {
            'bboxes_3d': CameraInstance3DBoxes(np.column_stack(boxes)),
            'scores_3d': torch.from_numpy(rng.random(len(cars['name']))),
            'labels_3d': torch.zeros(len(cars['name']), dtype=torch.int64),
        }
        outlines = {'bboxes': torch.from_numpy(cars['bbox'])}
        samples.append(dict(pred_instances_3d=found, pred_instances=outlines, eval_ann_info=cars))
    return samples


def _images(count: int) -> list[dict]:
    samples = []
    for index in range(count):
        boxes = (200 * torch.rand(100, 2, 2)).cumsum(1).flatten(1)
        labels = torch.randint(len(CLASSES), (100,))
        found = dict(bboxes=boxes, labels=labels, scores=torch.rand(100))
        truth = [dict(bbox=boxes[i].tolist(), bbox_label=int(labels[i])) for i in range(8)]
        image = dict(img_id=index, ori_shape=(480, 640), instances=truth)
        samples.append(dict(pred_instances=found, **image))
    return samples


def _completed(points: int) -> dict:
    truth, cloud = (torch.from_numpy(sources.surface(points, seed)) for seed in range(2))
    camera = torch.tensor([[300.0, 0, 112, 896], [0, 300, 112, 896], [0, 0, 1, 8]])
    clouds = dict(input=cloud[: points // 3], completed=dict(completion=cloud), truth=truth)
    return dict(camera=camera, image_size=(224, 224), **clouds)
