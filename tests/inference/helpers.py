"""Small checkpoints of every task, written without training."""

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS, MODELS, DefaultScope

from pimae import apis
from tests import groupfree3d, monodetr
from tests.completion.helpers import tiny_config

CLASSES = ['bed', '<b>sofa</b>', *(f'class {index}' for index in range(2, 10))]


def small_config(task):
    if task == 'obitonet':
        return tiny_config()
    if task == 'monodetr':
        cfg = monodetr.small_config('monodetr_demo')
        cfg.model.test_cfg.min_score = 0
        return cfg
    cfg = apis.load_config(f'pimae/{task}_demo')
    if task == '3detr':
        cfg.model.test_cfg.min_score = 0
    if task == 'detr':
        cfg.model.backbone.update(base_channels=4, weights=None)
        cfg.model.neck.in_channels = [16]
    return cfg


def votenet_config():
    from mmengine.config import Config
    from mmengine.hub import get_config

    cfg = Config(get_config('mmdet3d::votenet/votenet_8xb16_sunrgbd-3d.py').to_dict())
    return groupfree3d.shrink(cfg)


def save_checkpoint(path, cfg, classes=CLASSES):
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = MODELS.build(cfg.model)
    for parameter in model.parameters():  # Layers that start at zero would hide their inputs.
        parameter.data += 0.03 * torch.randn_like(parameter)
    meta = dict(pimae=dict(config=cfg.to_dict()), dataset_meta=dict(classes=classes))
    torch.save(dict(state_dict=model.state_dict(), meta=meta), path)
    return path


def scored_set(model, root, **options):
    """The data set that ``pimae test`` would read."""
    with DefaultScope.overwrite_default_scope(model.config.default_scope):
        stated = {**model.config.test_dataloader.dataset, 'data_root': str(root), **options}
        return DATASETS.build(stated)


@torch.no_grad()
def scored_sample(model, dataset, index=0):
    """The data sample that ``pimae test`` would score."""
    return model.module.test_step(pseudo_collate([dataset[index]]))[0]


def assert_best_of(result, boxes, own_boxes, scores, labels, classes):
    """``result`` lists each of the scored ``boxes`` once, under its best class, best first."""
    boxes, scores, labels = (np.asarray(x) for x in (boxes, scores, labels))
    assert len(own_boxes) == len(np.unique(boxes, axis=0)) > 0
    assert (np.diff(result.scores) <= 0).all()
    for box, score, name in zip(own_boxes, result.scores, result.classes, strict=True):
        same = np.flatnonzero(np.abs(boxes - box).max(1) < 1e-4)
        best = same[scores[same].argmax()]
        assert abs(scores[best] - score) < 1e-5 and classes[labels[best]] == name
