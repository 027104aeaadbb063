"""The parts of the hosts' heads that we replace, beside the originals on the same inputs."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from mmdet.structures import DetDataSample
from mmdet3d.models.dense_heads import GroupFree3DHead as StockHead
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DATASETS, MODELS, DefaultScope
from mmengine.structures import InstanceData

from pimae import apis
from pimae.bench.measure import Row, compare
from pimae.bench.sources import make_set

_IMAGE, _BOXES, _SCENES = (480, 640), 8, 2


def time_detr_loss() -> Iterator[Row]:
    """Matching and loss of six decoder blocks, at the paper's batch."""
    cfg, device = apis.load_config('pimae/detr_scannet2d'), get_device()
    host = apis.load_config('pimae/detr_stock_scannet2d').model
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        ours = MODELS.build(cfg.model).bbox_head.to(device)
        stock = MODELS.build(dict(host.bbox_head, train_cfg=host.train_cfg)).to(device)
    samples = [_labelled_image().to(device) for _ in range(cfg.total_batch_size)]
    with torch.no_grad():
        outputs = stock(torch.randn(6, len(samples), host.num_queries, 256, device=device))
    inputs = *outputs, [s.gt_instances for s in samples], [s.metainfo for s in samples]
    yield compare(
        f'detr/matching and loss, {len(samples)} images of {_BOXES} boxes',
        lambda: ours.loss_by_feat(*inputs),
        {"mmdet's head": lambda: stock.loss_by_feat(*inputs)},
    )


def _labelled_image() -> DetDataSample:
    start = 300 * torch.rand(_BOXES, 2)
    boxes = torch.cat([start, start + 20 + 160 * torch.rand(_BOXES, 2)], dim=1)
    return DetDataSample(
        metainfo=dict(img_shape=_IMAGE, ori_shape=_IMAGE, scale_factor=(1, 1)),
        gt_instances=InstanceData(bboxes=boxes, labels=torch.randint(18, (_BOXES,))),
    )


@torch.no_grad()
def time_groupfree3d_head() -> Iterator[Row]:
    """Targets and post-processing at the ScanNet size, with random weights."""
    cfg = apis.load_config('pimae/groupfree3d_scannet')
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope), TemporaryDirectory() as folder:
        model = MODELS.build(cfg.model).to(get_device())
        data = make_set('scannet', Path(folder))
        dataset = DATASETS.build(dict(cfg.train_dataloader.dataset, data_root=str(data)))
        batch = model.data_preprocessor(pseudo_collate([dataset[i] for i in range(_SCENES)]))
    head, points, samples = model.bbox_head, batch['inputs']['points'], batch['data_samples']
    outputs = head(model.extract_feat(batch['inputs']))

    truths = [sample.gt_instances_3d for sample in samples]
    classes = [sample.gt_pts_seg.pts_semantic_mask for sample in samples]
    instances = [sample.gt_pts_seg.pts_instance_mask for sample in samples]

    def stock_targets() -> object:
        return StockHead.get_targets(head, points, outputs, truths, classes, instances)

    def stock_boxes(item: int) -> object:
        own = {k: v[item : item + 1] for k, v in outputs.items() if torch.is_tensor(v)}
        return StockHead.predict_by_feat(head, [points[item]], own, [samples[item].metainfo])

    yield compare(
        f'groupfree3d/targets, a scene of {_SCENES}',
        lambda: head.get_targets(points, outputs, samples),
        {"mmdet3d's head": stock_targets},
        _SCENES,
    )
    yield compare(
        f'groupfree3d/post-processing, a scene of {_SCENES}',
        lambda: head.predict_by_feat(points, outputs),
        {"mmdet3d's head": lambda: [stock_boxes(item) for item in range(_SCENES)]},
        _SCENES,
    )
