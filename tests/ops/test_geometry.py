import math

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.testing import assert_close

from pimae import ops
from tests import reference


def numbers(low, high, step):
    """Any number, or a round one: those make edges coincide."""
    rounded = st.integers(math.ceil(low / step), math.floor(high / step)).map(lambda n: n * step)
    return rounded | st.floats(low, high)


places, lengths, yaws = numbers(-2, 2, 0.5), numbers(0.01, 4, 0.5), numbers(-7, 7, math.pi / 4)
rectangles = st.lists(st.tuples(places, places, lengths, lengths, yaws), min_size=2, max_size=8)


@pytest.fixture(params=[None, 'torch'])
def family(request, serve_with):
    if request.param:
        serve_with(request.param)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(boxes=rectangles)
def test_overlap_equals_the_area_of_the_polygons_intersection(device, family, boxes):
    expected = torch.tensor([[reference.overlap(a, b) for b in boxes] for a in boxes])
    boxes = torch.tensor(boxes, device=device)
    found = ops.rotated_overlap(boxes[:, None], boxes[None])
    assert_close(found.cpu(), expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize('distance', [1, 1000])
def test_identical_boxes_overlap_wholly(device, family, distance):
    boxes = torch.rand(500, 5, generator=torch.Generator().manual_seed(0)).to(device)
    boxes = boxes * boxes.new_tensor([distance, distance, 4, 4, 7]) + 0.01
    assert torch.equal(ops.rotated_overlap(boxes, boxes), boxes[:, 2] * boxes[:, 3])
    turned = boxes[:, [0, 1, 3, 2, 4]] + boxes.new_tensor([0, 0, 0, 0, math.pi / 2])
    assert_close(ops.rotated_overlap(boxes, turned), boxes[:, 2] * boxes[:, 3], rtol=0, atol=2e-5)


def test_overlap_by_hand(device, family):
    square = torch.tensor([0.0, 0, 2, 2, 0], device=device)
    others = [
        [0, 0, 2, 2, math.pi / 4],  # An octagon.
        [1, 1, 2 * math.sqrt(2), 0.1, math.pi / 4],  # Along the diagonal: yaw is anticlockwise.
        [0, 0, 0, 1, 0.3],
    ]
    expected = torch.tensor([8 * (math.sqrt(2) - 1), 0.1 * math.sqrt(2) - 0.05**2, 0])
    assert_close(ops.rotated_overlap(square, square.new_tensor(others)).cpu(), expected)


def test_distant_boxes_overlap_by_exactly_nothing(device, family):
    a, b = torch.rand(2, 2000, 5, generator=torch.Generator().manual_seed(0)).to(device)
    assert not ops.rotated_overlap(a, b + b.new_tensor([3, 0, 0, 0, 0])).any()


def test_a_diverged_box_shows_in_its_overlap(device, family):
    boxes = torch.ones(5, 5, device=device).fill_diagonal_(torch.nan)
    assert ops.rotated_overlap(boxes, torch.ones(5, device=device)).isnan().all()


def test_overlap_gradient(device):
    a, b = torch.rand(2, 6, 5, generator=torch.Generator().manual_seed(1)).to(device) + 0.5
    assert gradcheck(
        ops.rotated_overlap, (a.double().requires_grad_(), b.double().requires_grad_())
    )
    same = a.requires_grad_()
    assert (
        torch.autograd.grad(ops.rotated_overlap(same, a.detach()).sum(), same)[0].isfinite().all()
    )


def test_points_in_boxes(device, family):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (2, 150, 3))
    boxes = rng.uniform([-1, -1, -1, 0.5, 0.5, 0.5, -4], [1, 1, 1, 3, 1, 2, 4], (2, 11, 7))
    expected = [
        [[reference.point_in_box(p, b) for b in boxes[i]] for p in points[i]] for i in (0, 1)
    ]
    points, boxes = torch.tensor(points, device=device), torch.tensor(boxes, device=device)
    assert ops.points_in_boxes(points, boxes).tolist() == expected
    assert 0.03 < np.mean(expected) < 0.5
    assert ops.points_in_boxes(points, boxes[:, :0]).shape == (2, 150, 0)
    on_faces = torch.eye(3, device=device)[None]
    cube = torch.tensor([[[0.0, 0, 0, 2, 2, 2, 0]]], device=device)
    assert ops.points_in_boxes(on_faces, cube).flatten().tolist() == [False, False, True]


def test_group_and_interpolate(device):
    values = torch.rand(2, 7, 4, device=device, dtype=torch.float64, requires_grad=True)
    indices = torch.randint(7, (2, 5, 3), device=device)
    weights = torch.rand(2, 5, 3, device=device, dtype=torch.float64, requires_grad=True)
    grouped, mixed = ops.group(values, indices), ops.interpolate(values, indices, weights)
    for item, query in np.ndindex(2, 5):
        rows = torch.stack([values[item, index] for index in indices[item, query]])
        assert torch.equal(grouped[item, query], rows)
        assert_close(mixed[item, query], weights[item, query] @ rows)
    assert gradcheck(
        lambda v, w: ops.interpolate(v, indices, w), (values, weights), nondet_tol=1e-9
    )


def test_projection_by_hand(device):
    # It looks along +y from 1 m up, with a focal length of 100 px, at a 64 x 48 image.
    camera = torch.tensor([[[100, 31.5, 0, 0], [0, 23.5, -100, 100], [0, 1, 0, 0]]], device=device)
    points = [[0, 2, 1], [0.2, 2, 1.4], [-8, 25, 1], [8, 25, 1], [0, 25, -5], [0, -2, 1], [1, 0, 1]]
    with torch.autocast(device.type, torch.bfloat16):
        pixels, depth, valid = ops.project(camera.new_tensor([points]), camera, (48, 64))
    expected = [[31.5, 23.5], [41.5, 3.5], [-0.5, 23.5], [63.5, 23.5], [31.5, 47.5]]
    assert_close(pixels[0, :5].cpu(), torch.tensor(expected))
    assert depth[0].tolist() == [2, 2, 25, 25, 25, -2, 0]
    assert valid[0].tolist() == [True, True, True, False, False, False, False]
    assert pixels.isfinite().all()


def test_projection_gradient(device):
    points = (torch.rand(2, 4, 3, device=device).double() + 1).requires_grad_()
    camera = (torch.rand(2, 3, 4, device=device).double() + 0.1).requires_grad_()
    assert gradcheck(lambda *inputs: ops.project(*inputs, (8, 8))[:2], (points, camera))


@pytest.mark.parametrize(
    'call',
    [
        lambda p: ops.points_in_boxes(p, torch.rand(2, 4, 6)),
        lambda p: ops.points_in_boxes(p, torch.rand(1, 4, 7)),
        lambda p: ops.rotated_overlap(torch.rand(4, 7), torch.rand(4, 7)),
        lambda p: ops.project(p, torch.rand(2, 3, 3), (8, 8)),
        lambda p: ops.group(p, torch.zeros(1, 4).long()),
        lambda p: ops.interpolate(p, torch.zeros(2, 4, 3).long(), torch.rand(2, 4, 1)),
    ],
)
def test_bad_shapes_are_refused(call):
    with pytest.raises(ValueError):
        call(torch.rand(2, 10, 3))
