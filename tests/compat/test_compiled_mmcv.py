"""Our operators against those of a compiled mmcv. Of ours, it has only these two for the CPU."""

import pytest
import torch
from mmcv import ops as wrappers
from torch.testing import assert_close

from pimae import ops
from pimae.ops.kernels.mmcv import extension

pytestmark = pytest.mark.skipif(extension() is None, reason='needs a compiled mmcv')


@pytest.mark.parametrize('mode', ['iou', 'iof'])
@pytest.mark.parametrize('aligned', [False, True])
@pytest.mark.parametrize('clockwise', [False, True])
def test_rotated_iou(monkeypatch, mode, aligned, clockwise):
    torch.manual_seed(0)
    a, b = torch.rand(2, 200, 5) * torch.tensor([3, 3, 3, 3, 12]) + 0.1
    ours = wrappers.box_iou_rotated(a, b, mode, aligned, clockwise)
    monkeypatch.setitem(wrappers.box_iou_rotated.__globals__, 'ext_module', extension())
    assert_close(ours, wrappers.box_iou_rotated(a, b, mode, aligned, clockwise), rtol=0, atol=1e-5)
    assert 0.2 < (ours > 0).float().mean() < 0.9


def test_points_in_boxes():
    torch.manual_seed(0)
    # On a lattice, with every second box upright, many points lie exactly on a face.
    points, standing = torch.randint(17, (2, 5000, 3)) / 4, torch.randint(1, 9, (2, 200, 7)) / 4
    standing[:, ::2, 6] = 0
    expected = wrappers.points_in_boxes_cpu(points, standing)
    assert expected.sum() > 10_000
    assert torch.equal(wrappers.points_in_boxes_all(points, standing), expected)
    standing[..., 2] += standing[..., 5] / 2
    assert torch.equal(ops.points_in_boxes(points, standing), expected.bool())


def test_an_operator_that_we_do_not_supply_is_mmcvs():
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]])
    assert wrappers.nms(boxes, torch.tensor([0.2, 0.9, 0.5]), 0.5)[1].tolist() == [1, 2]
