"""mmcv's own wrappers, and the stock detectors above them, on the operators that we supply."""

import numpy as np
import pytest
import torch
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from mmdet3d.registry import MODELS
from mmdet3d.structures import DepthInstance3DBoxes, Det3DDataSample, PointData
from mmengine import DefaultScope
from mmengine.hub import get_config
from mmengine.structures import InstanceData
from torch.autograd import gradcheck
from torch.testing import assert_close

from tests import reference
from tests.groupfree3d import shrink
from tests.ops.clouds import make_clouds


def test_searches(device):
    points, queries = make_clouds('uniform', 200, batch=1), make_clouds('uniform', 9, 1, batch=1)
    arrays = queries[0].numpy(), points[0].numpy()
    points, queries = points.to(device), queries.to(device)
    sample = ops.furthest_point_sample(points, 20)
    assert sample.dtype == torch.int32
    assert sample[0].tolist() == reference.farthest_point_sample(arrays[1], 20)
    assert ops.ball_query(0.1, 0.5, 8, points, queries)[0].tolist() == (
        reference.ball_query(*arrays, 0.5, 8, 0.1)
    )
    assert ops.knn(5, points, queries)[0].T.tolist() == reference.knn(*arrays, 5)
    distances, indices = ops.three_nn(queries, points)
    assert indices[0].tolist() == reference.knn(*arrays, 3)
    assert_close(distances, (queries[:, :, None] - points[0, indices]).norm(dim=-1))
    assert ops.three_nn(queries, points[:, :2])[0][..., 2].isinf().all()


def test_gathering_and_its_gradients(device):
    features = torch.rand(2, 4, 6, device=device, dtype=torch.float64, requires_grad=True)
    indices = torch.randint(6, (2, 5, 3), device=device, dtype=torch.int32)
    weights = torch.rand(2, 5, 3, device=device, dtype=torch.float64)
    grouped = torch.stack([features[item][:, indices[item]] for item in (0, 1)])
    for operator, expected in [
        (lambda x: ops.grouping_operation(x, indices), grouped),
        (lambda x: ops.gather_points(x, indices[..., 0].contiguous()), grouped[..., 0]),
        (lambda x: ops.three_interpolate(x, indices, weights), (grouped * weights[:, None]).sum(3)),
    ]:
        assert_close(operator(features), expected)
        assert gradcheck(operator, features, nondet_tol=1e-9)


def test_bfloat16_gradients_are_summed_without_loss(device):
    features = torch.ones(1, 1, 1, device=device, dtype=torch.bfloat16, requires_grad=True)
    indices = torch.zeros(1, 512, 3, device=device, dtype=torch.int32)
    weights = torch.ones(1, 512, 3, device=device)
    ops.three_interpolate(features, indices, weights).sum().backward()
    assert features.grad == 1536


def test_boxes(device):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0.3, 2, (2, 4, 5))
    shared = np.array([[reference.overlap(one, other) for other in b] for one in a])
    area_a, area_b = a[:, 2:3] * a[:, 3:4], b[:, 2] * b[:, 3]
    a, b = (torch.tensor(boxes, device=device).float() for boxes in (a, b))
    for options, expected in [
        ({}, shared / (area_a + area_b - shared)),
        ({'mode': 'iof', 'aligned': True}, (shared / area_a).diagonal()),
    ]:
        np.testing.assert_allclose(ops.box_iou_rotated(a, b, **options).cpu(), expected, atol=1e-5)
    assert not ops.box_iou_rotated(a * 0, b * 0).any()

    # mmcv's boxes stand on their origin.
    points = torch.tensor([[[0, 0, -0.1], [0, 0, 1.9], [1, 1, 1], [1, -1, 1]]], device=device)
    box = torch.tensor([[[0, 0, 0, 4, 1, 2, np.pi / 4]]], device=device)
    assert ops.points_in_boxes_all(points, box).flatten().tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(('gamma', 'alpha'), [(2.0, 0.25), (0.0, 0.5)])
def test_focal_loss_equals_mmdets_own(device, gamma, alpha):
    logits = torch.linspace(-9, 9, 18, device=device).view(6, 3).requires_grad_()
    labels = torch.tensor([0, 3, 2, 1, 3, 0], device=device)  # 3 is the background.
    found = ops.sigmoid_focal_loss(logits, labels, gamma, alpha, None, 'sum')
    one_hot = torch.nn.functional.one_hot(labels)[:, :3]
    expected = py_sigmoid_focal_loss(logits, one_hot, None, gamma, alpha, 'sum')
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(loss, logits) for loss in (found, expected)))


def scene_with_one_box(device):
    points = torch.rand(600, 4, generator=torch.Generator().manual_seed(0)).to(device) * 2
    inside = (points[:, :3] < 1).all(1)
    sample = Det3DDataSample(metainfo={'box_type_3d': DepthInstance3DBoxes})
    box = DepthInstance3DBoxes([[0.5, 0.5, 0, 1, 1, 1]], box_dim=6, with_yaw=False)
    sample.gt_instances_3d = InstanceData(bboxes_3d=box, labels_3d=torch.tensor([2]))
    sample.gt_pts_seg = PointData(
        pts_semantic_mask=torch.where(inside, 2, 18), pts_instance_mask=(~inside).long()
    )
    return points, sample.to(device)


@pytest.mark.parametrize(
    ('name', 'seed_loss'),
    [
        ('votenet/votenet_8xb8_scannet-3d', 'vote_loss'),
        ('groupfree3d/groupfree3d_head-L6-O256_4xb8_scannet-seg', 'sampling_objectness_loss'),
    ],
)
def test_stock_detectors_train_and_predict(device, name, seed_loss):
    """The total is no sign of learning this early: it grows as proposals begin to find the box."""
    config = shrink(get_config(f'mmdet3d::{name}.py')).model
    config.backbone.in_channels = 4
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmdet3d'):
        model = MODELS.build(config).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4)
    points, sample = scene_with_one_box(device)
    inputs, history = {'points': [points, points]}, []
    for _ in range(12):
        total, parts = model.parse_losses(model.loss(inputs, [sample.clone(), sample.clone()]))
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        history.append(parts[seed_loss].item())
    assert min(history[-3:]) < 0.75 * history[0]
    with torch.no_grad():
        found = model.eval().predict({'points': [points]}, [sample])[0].pred_instances_3d
    assert len(found) > 0 and found.bboxes_3d.tensor.isfinite().all()
