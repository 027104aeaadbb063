"""MonoDETR at the paper's size, with random weights on made-up streets; and KITTI's scoring."""

from collections.abc import Iterator

import numpy as np
import torch
from mmdet3d.evaluation import kitti_eval
from mmdet3d.structures import CameraInstance3DBoxes
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, DefaultScope

from pimae.apis import load_config
from pimae.bench.measure import Row, measure

_CAMERA = np.array([[720.0, 0, 620, 0], [0, 720, 180, 0], [0, 0, 1, 0]])
_VAL_FRAMES = 3769


def _street(rng: np.random.Generator, cars: int = 5) -> dict[str, np.ndarray]:
    """Cars on level ground, as KITTI's evaluator takes them."""
    location = rng.uniform((-6, 1.6, 10), (6, 1.7, 40), (cars, 3))
    scale = _CAMERA[0, 0] / location[:, 2:]
    foot = location[:, :2] * scale + _CAMERA[:2, 2]
    return {
        'name': np.full(cars, 'Car'),
        'bbox': np.tile(foot, 2) + scale * (-1, -1.5, 1, 0),
        'location': location,
        'dimensions': rng.uniform((3.5, 1.4, 1.5), (4.5, 1.6, 1.8), (cars, 3)),
        **{key: rng.uniform(-3, 3, cars) for key in ('rotation_y', 'alpha', 'score')},
        **dict.fromkeys(('truncated', 'occluded'), np.zeros(cars)),
    }


def _frame(rng: np.random.Generator) -> dict:
    cars = _street(rng)
    boxes = np.column_stack([cars['location'], cars['dimensions'], cars['rotation_y']])
    return {
        'img': rng.integers(256, size=(375, 1242, 3), dtype=np.uint8),
        'cam2img': _CAMERA,
        'gt_bboxes': cars['bbox'].astype(np.float32),
        'gt_bboxes_3d': CameraInstance3DBoxes(boxes),
        'gt_labels_3d': np.zeros(len(boxes), np.int64),
    }


def _model_rows(rng: np.random.Generator) -> Iterator[Row]:
    cfg, device = load_config('pimae/monodetr_kitti'), get_device()
    images, repeats = (1, 1) if device == 'cpu' else (cfg.total_batch_size, 5)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        pipeline = Compose(cfg.train_pipeline[1:])
        model = MODELS.build(cfg.model).to(device).train()
        optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    batch = pseudo_collate([pipeline(_frame(rng)) for _ in range(images)])
    each = f'per image of a batch of {images}'
    seconds, peak_mb = measure(lambda: model.train_step(batch, optimiser), repeats)
    yield Row(f'MonoDETR training, {each}', seconds / images, peak_mb)
    model.eval()
    seconds, peak_mb = measure(torch.no_grad()(lambda: model.test_step(batch)), repeats)
    yield Row(f'MonoDETR prediction, {each}', seconds / images, peak_mb)


def run() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    yield from _model_rows(rng)
    truth = [_street(rng) for _ in range(_VAL_FRAMES)]
    found = [{**cars, 'location': rng.normal(cars['location'], 0.2)} for cars in truth]
    scoring = measure(lambda: kitti_eval(truth, found, ['Car']), repeats=1)
    yield Row(f'KITTI scoring, {_VAL_FRAMES} frames of 5 cars', *scoring)
