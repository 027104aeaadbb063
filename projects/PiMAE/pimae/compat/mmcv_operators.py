"""The functions of ``mmcv._ext`` that we supply, under its names and on ``pimae.ops``.

Like the originals they are channels first, take int32 indices and fill a tensor that the caller
made. The sizes that the caller also passes are read from the tensors instead.
"""

import torch
from torch import Tensor
from torch.nn import functional

from pimae import ops


def furthest_point_sampling_forward(points: Tensor, _: Tensor, out: Tensor, **sizes: int) -> None:
    out.copy_(ops.farthest_point_sample(points, out.shape[1]))


def ball_query_forward(
    centres: Tensor, points: Tensor, out: Tensor, min_radius: float, max_radius: float, **sizes: int
) -> None:
    out.copy_(ops.ball_query(centres, points, max_radius, out.shape[2], min_radius))


def three_nn_forward(
    queries: Tensor, points: Tensor, distances: Tensor, indices: Tensor, **sizes: int
) -> None:
    # In a cloud that is too small, mmcv leaves the spare places infinitely far, at index 0.
    k = min(indices.shape[2], points.shape[1])
    distances[..., k:], indices[..., k:] = torch.inf, 0
    distances[..., :k], indices[..., :k] = ops.knn(queries, points, k)


def knn_forward(
    points: Tensor, queries: Tensor, indices: Tensor, distances: Tensor, **sizes: int
) -> None:
    three_nn_forward(queries, points, distances, indices)


def _for_each_channel(indices: Tensor, features: Tensor) -> Tensor:
    return indices.flatten(1).long()[:, None].expand(-1, features.shape[1], -1)


def group_points_forward(features: Tensor, indices: Tensor, out: Tensor, **sizes: int) -> None:
    torch.gather(features, 2, _for_each_channel(indices, features), out=out.flatten(2))


def group_points_backward(grad: Tensor, indices: Tensor, out: Tensor, **sizes: int) -> None:
    # Summed in float32: a point may be in hundreds of groups, and bfloat16 stops counting at 256.
    total = out.to(torch.promote_types(out.dtype, torch.float32))
    total.scatter_add_(2, _for_each_channel(indices, out), grad.flatten(2).to(total.dtype))
    out.copy_(total)


gather_points_forward = group_points_forward
gather_points_backward = group_points_backward


def three_interpolate_forward(
    features: Tensor, indices: Tensor, weights: Tensor, out: Tensor, **sizes: int
) -> None:
    out.copy_(ops.interpolate(features.mT.contiguous(), indices.long(), weights).mT)


def three_interpolate_backward(
    grad: Tensor, indices: Tensor, weights: Tensor, out: Tensor, **sizes: int
) -> None:
    group_points_backward(grad[..., None] * weights[:, None], indices, out)


def points_in_boxes_all_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    centred = boxes.clone()
    centred[..., 2] += boxes[..., 5] / 2
    out.copy_(ops.points_in_boxes(points, centred))


def box_iou_rotated(a: Tensor, b: Tensor, out: Tensor, mode_flag: int, aligned: bool) -> None:
    a, b = a.detach()[:, :5], b.detach()[:, :5]
    if not aligned:
        a, b = a[:, None], b[None]
    shared = ops.rotated_overlap(a, b)
    area_a, area_b = a[..., 2] * a[..., 3], b[..., 2] * b[..., 3]
    whole = area_a if mode_flag else area_a + area_b - shared
    out.copy_(torch.where(area_a.minimum(area_b) < 1e-14, 0, shared / whole).flatten())


def _focal_loss(
    logits: Tensor, labels: Tensor, weights: Tensor, gamma: float, alpha: float
) -> Tensor:
    positive = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    margin = torch.where(positive, logits, -logits).float()
    doubt = (gamma * functional.logsigmoid(-margin)).exp()
    loss = -torch.where(positive, alpha, 1 - alpha) * doubt * functional.logsigmoid(margin)
    return loss * weights[labels, None] if weights.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weights: Tensor, out: Tensor, gamma: float, alpha: float
) -> None:
    out.copy_(_focal_loss(logits, labels, weights, gamma, alpha))


@torch.enable_grad()
def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weights: Tensor, out: Tensor, gamma: float, alpha: float
) -> None:
    logits = logits.detach().requires_grad_()
    loss = _focal_loss(logits, labels, weights, gamma, alpha)
    out.copy_(torch.autograd.grad(loss.sum(), logits)[0])
