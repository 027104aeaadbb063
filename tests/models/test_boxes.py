import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet3d.models.layers import aligned_3d_nms
from mmdet3d.structures import DepthInstance3DBoxes
from shapely import MultiPoint, affinity

from pimae.models.boxes import giou, iou
from pimae.models.postprocess import select_boxes
from tests.detection import random_scene

seeds = st.integers(0, 2**31)


def corners(boxes):
    return DepthInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)).corners


def polygon_scores(a, b):
    """IoU and GIoU from the boxes' corners, by shapely."""
    pair = corners(torch.stack([a, b])).double().numpy()
    first, second = (MultiPoint(points[:, :2]).convex_hull for points in pair)
    z = pair[..., 2]
    shared = first.intersection(second).area * max(z.max(1).min() - z.min(1).max(), 0)
    union = float(a[3:6].prod() + b[3:6].prod()) - shared
    both = first.union(second)
    hulls = [affinity.rotate(both, -float(x[6]), use_radians=True).envelope.area for x in (a, b)]
    return shared / union, shared / union - 1 + union / (min(hulls) * np.ptp(z))


@given(seeds, st.booleans())
def test_overlaps_equal_polygon_clipping(seed, rotated):
    boxes = random_scene(seed, 5, rotated)[1]
    boxes[:, :3] *= 0.5
    expected = torch.tensor([[polygon_scores(a, b) for b in boxes] for a in boxes]).float()
    found = iou(boxes[:, None], boxes), giou(boxes[:, None], boxes, rotated)
    torch.testing.assert_close(torch.stack(found, -1), expected, atol=1e-4, rtol=0)
    assert found[1].diagonal().tolist() == pytest.approx([1] * 5, abs=1e-5)


def one_box_at_a_time(cloud, boxes, objectness, scores):
    """The (label, score, box) rows that mmdet3d's own functions select."""
    inside = DepthInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)).points_in_boxes_all(cloud)
    filled = (inside.sum(0) >= 5).nonzero()[:, 0]
    hulls = torch.cat([corners(boxes).amin(1), corners(boxes).amax(1)], 1)
    kept = filled[aligned_3d_nms(hulls[filled], objectness[filled], scores.argmax(1)[filled], 0.25)]
    kept = kept[objectness[kept] > 0.05]
    return [[c, scores[i, c], *boxes[i]] for c in range(scores.shape[1]) for i in kept]


@given(seeds)
def test_selection_equals_greedy_nms(seed):
    torch.manual_seed(seed)
    scenes = [random_scene(seed + i, 150, points=100) for i in range(2)]
    clouds, boxes, _ = map(torch.stack, zip(*scenes, strict=True))
    inputs = clouds, boxes, torch.rand(2, 150) ** 3, torch.rand(2, 150, 2)
    for found, *scene in zip(select_boxes(*inputs), *inputs, strict=True):
        box = found.bboxes_3d
        columns = found.labels_3d, found.scores_3d, box.gravity_center, box.tensor[:, 3:]
        torch.testing.assert_close(
            torch.column_stack(columns), torch.tensor(one_box_at_a_time(*scene))
        )


def test_scenes_with_only_empty_or_unlikely_boxes(device):
    boxes = torch.tensor([[[9.0, 0, 0, 1, 1, 1, 0], [20, 0, 0, 1, 1, 1, 0]]] * 2)
    objectness = torch.tensor([[0.2, 0.7], [0.01, 0.02]])
    inputs = torch.zeros(2, 10, 3), boxes, objectness, objectness[..., None]
    best, nothing = select_boxes(*(x.to(device) for x in inputs))
    assert best.bboxes_3d.tensor[:, 0].tolist() == [20]
    assert len(nothing) == 0 and nothing.bboxes_3d.tensor.shape == (0, 7)
