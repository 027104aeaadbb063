"""Boxes that turn about the vertical. Yaw is anticlockwise from +x, and sizes are full lengths."""

import torch
from torch import Tensor

from pimae.ops.dispatch import declare, shortcut
from pimae.ops.inputs import check_clouds, full_precision, kernel_input

_points_in_boxes = declare(
    'points_in_boxes',
    'Tensor points, Tensor boxes',
    lambda points, boxes: points.new_empty((*points.shape[:2], boxes.shape[1]), dtype=torch.bool),
)


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """Which points lie in which boxes. As in mmcv, top and bottom count and the sides do not.

    Args:
        points: ``(B, N, 3)``.
        boxes: ``(B, T, 7)`` as gravity centre, size and yaw.

    Returns:
        Booleans ``(B, N, T)``.
    """
    check_clouds(points=points)
    if boxes.ndim != 3 or boxes.shape[2] != 7:
        raise ValueError(f'boxes must be (B, T, 7), not {tuple(boxes.shape)}')
    check_clouds(points=points, boxes=boxes[..., :3])
    return _points_in_boxes(kernel_input(points), kernel_input(boxes))


def rotated_overlap(a: Tensor, b: Tensor) -> Tensor:
    """The area that two rectangles share, differentiable in both.

    In the frame of ``b``, clamping the outline of ``a`` to ``b`` leaves a curve that encloses
    just their intersection, whose area is the integral of x dy along it. That is continuous in
    every input, so shared edges and identical boxes are no special cases.

    Args:
        a: ``(..., 5)`` as x, y, length, width, yaw.
        b: The same. The two broadcast, so ``a[:, None]`` and ``b[None]`` give every pair.

    Returns:
        Areas ``(...)``.
    """
    if a.shape[-1] != 5 or b.shape[-1] != 5:
        raise ValueError(f'expected two of (..., 5), not {tuple(a.shape)} and {tuple(b.shape)}')
    a, b = full_precision(a), full_precision(b)
    if kernel := shortcut('rotated_overlap', a, b):
        return kernel(a, b)
    x, y = _corners_in_frame(a, b)
    next_x, next_y = x.roll(-1, 0), y.roll(-1, 0)
    half_length, half_width = b[..., 2] / 2, b[..., 3] / 2

    # Keep the stretch of each edge that is level with b; elsewhere the clamped y stands still.
    enter_y = y.clamp(-half_width, half_width)
    leave_y = enter_y.roll(-1, 0)
    enter_x = torch.lerp(x, next_x, _fraction(enter_y - y, next_y - y))
    leave_x = torch.lerp(next_x, x, _fraction(leave_y - next_y, y - next_y))

    # The clamped x rests at `first`, runs linearly, then rests at `last`.
    first, last = enter_x.clamp(-half_length, half_length), leave_x.clamp(-half_length, half_length)
    run = leave_x - enter_x
    lean = _fraction(leave_x - last, run) - _fraction(first - enter_x, run)
    strips = (first + last + lean * (last - first)) / 2 * (leave_y - enter_y)

    # The strips of disjoint boxes cancel only up to rounding.
    area = strips.sum(0)
    rounding = 4 * torch.finfo(area.dtype).eps * strips.abs().sum(0)
    return torch.where(area <= rounding, 0, area)


def _corners_in_frame(box: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
    """The x and y ``(4, ...)`` of a rectangle's corners, anticlockwise, along another's axes."""
    east, north = box[..., 0] - frame[..., 0], box[..., 1] - frame[..., 1]
    cos, sin = frame[..., 4].cos(), frame[..., 4].sin()
    turn = box[..., 4] - frame[..., 4]
    along, across = box[..., 2] / 2, box[..., 3] / 2
    turn_cos, turn_sin = turn.cos(), turn.sin()

    def corners(centre: Tensor, front: Tensor, left: Tensor) -> Tensor:
        return centre + torch.stack([front + left, left - front, -front - left, front - left])

    return (
        corners(east * cos + north * sin, along * turn_cos, -across * turn_sin),
        corners(north * cos - east * sin, along * turn_sin, across * turn_cos),
    )


def _fraction(part: Tensor, whole: Tensor) -> Tensor:
    """``part / whole`` held to [0, 1], with a finite gradient where ``whole`` vanishes."""
    return (part / torch.where(whole.abs() < 1e-12, 1, whole)).clamp(0, 1)
