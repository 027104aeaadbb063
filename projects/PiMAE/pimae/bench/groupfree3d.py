"""GroupFree3D at its ScanNet size and random weights, beside the stock head on its outputs."""

from collections.abc import Callable, Iterator

import torch
from mmdet3d.models.dense_heads import GroupFree3DHead as StockHead
from mmdet3d.structures import DepthInstance3DBoxes, Det3DDataSample, PointData
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from torch import Tensor

from pimae import apis, ops
from pimae.bench.measure import Row, measure
from pimae.registry import MODELS

_POINTS, _OBJECTS, _CLASSES = 50_000, 30, 18


def _scan() -> tuple[Tensor, Det3DDataSample]:
    """A rolling surface, cut into instances of which half are objects."""
    x, y = torch.rand(2, _POINTS) * 6
    points = torch.stack([x, y, x.sin() * y.cos()], -1)
    centres = points[: 2 * _OBJECTS]
    instances = ops.knn(points[None], centres[None], 1).indices.flatten()
    labels = torch.randint(_CLASSES, (2 * _OBJECTS,))
    labels[_OBJECTS:] = _CLASSES
    boxes = torch.cat([centres[:_OBJECTS], torch.ones(_OBJECTS, 3)], 1)
    return points, Det3DDataSample(
        metainfo={'box_type_3d': DepthInstance3DBoxes},
        gt_instances_3d=InstanceData(
            bboxes_3d=DepthInstance3DBoxes(boxes, 6, with_yaw=False, origin=(0.5, 0.5, 0.5)),
            labels_3d=labels[:_OBJECTS],
        ),
        gt_pts_seg=PointData(pts_instance_mask=instances, pts_semantic_mask=labels[instances]),
    )


def run() -> Iterator[Row]:
    device, size = ('cuda', 8) if torch.cuda.is_available() else ('cpu', 2)
    torch.manual_seed(0)
    config = apis.load_config('pimae/groupfree3d_scannet').model
    with DefaultScope.overwrite_default_scope('mmdet3d'):
        model = MODELS.build(config).to(device)
    scans = [_scan() for _ in range(size)]
    points, samples = [cloud.to(device) for cloud, _ in scans], [s.to(device) for _, s in scans]
    inputs, head = {'points': points}, model.bbox_head

    def row(name: str, ours: Callable, stock: Callable | None = None) -> Row:
        seconds, peak_mb = measure(ours, repeats=3)
        versus = ("mmdet3d's head", measure(stock, repeats=3).seconds / seconds) if stock else ()
        return Row(f'groupfree3d/{name}, a scene of {size}', seconds / size, peak_mb, *versus)

    yield row(
        'forward and backward',
        lambda: model.parse_losses(model.loss(inputs, samples))[0].backward(),
    )
    with torch.no_grad():
        outputs = head(model.extract_feat(inputs))
        model.eval()
    yield row('predict', torch.no_grad()(lambda: model.predict(inputs, samples)))

    truths = [sample.gt_instances_3d for sample in samples]
    classes = [sample.gt_pts_seg.pts_semantic_mask for sample in samples]
    instances = [sample.gt_pts_seg.pts_instance_mask for sample in samples]
    yield row(
        'targets',
        lambda: head.get_targets(points, outputs, samples),
        lambda: StockHead.get_targets(head, points, outputs, truths, classes, instances),
    )

    def stock_boxes(item: int) -> object:
        own = {k: v[item : item + 1] for k, v in outputs.items() if torch.is_tensor(v)}
        return StockHead.predict_by_feat(head, [points[item]], own, [samples[item].metainfo])

    yield row(
        'post-processing',
        lambda: head.predict_by_feat(points, outputs),
        lambda: [stock_boxes(item) for item in range(size)],
    )
