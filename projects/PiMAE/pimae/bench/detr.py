"""DETR at the paper's size with random weights, and its loss beside mmdet's."""

from collections.abc import Iterator

import torch
from mmdet.structures import DetDataSample
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData

from pimae import apis
from pimae.bench.measure import Row, measure

_SHAPE, _OBJECTS = (480, 640), 8


def _sample() -> DetDataSample:
    start = 300 * torch.rand(_OBJECTS, 2)
    boxes = torch.cat([start, start + 20 + 160 * torch.rand(_OBJECTS, 2)], dim=1)
    return DetDataSample(
        metainfo=dict(img_shape=_SHAPE, ori_shape=_SHAPE, scale_factor=(1, 1)),
        gt_instances=InstanceData(bboxes=boxes, labels=torch.randint(18, (_OBJECTS,))),
    )


def run() -> Iterator[Row]:
    cfg, device = apis.load_config('pimae/detr_scannet2d'), get_device()
    size = 1 if device == 'cpu' else cfg.total_batch_size
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = MODELS.build(cfg.model).to(device)
        host = apis.load_config('pimae/detr_stock_scannet2d').model
        stock = MODELS.build(dict(host.bbox_head, train_cfg=host.train_cfg)).to(device)
        optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    samples = [_sample().to(device) for _ in range(cfg.total_batch_size)]
    images = torch.randint(256, (size, 3, *_SHAPE), dtype=torch.uint8)
    batch = dict(inputs=list(images), data_samples=samples[:size])

    name = f'per 640 x 480 image of a batch of {size}'
    step = measure(lambda: model.train_step(batch, optimiser), repeats=3)
    yield Row(f'detr/training, {name}', step.seconds / size, step.peak_mb)
    model.eval()
    test = measure(torch.no_grad()(lambda: model.test_step(batch)), repeats=3)
    yield Row(f'detr/prediction, {name}', test.seconds / size, test.peak_mb)

    with torch.no_grad():
        outputs = stock(torch.randn(6, len(samples), model.num_queries, 256, device=device))
    truth = [s.gt_instances for s in samples], [s.metainfo for s in samples]
    ours = measure(lambda: model.bbox_head.loss_by_feat(*outputs, *truth))
    ratio = measure(lambda: stock.loss_by_feat(*outputs, *truth)).seconds / ours.seconds
    yield Row(f'detr/matching and loss, a batch of {len(samples)}', *ours, "mmdet's head", ratio)
