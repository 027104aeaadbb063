"""What a completed cloud and its centres are trained on. Each loss is per cloud, (B,)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pimae import ops
from pimae.layers.constants import constant_like
from pimae.models.completion.network import Completion

_SAME_RAY = 0.03  # A true point this near a ray, in sides of the image, gives its depth.


def chamfer_losses(predicted: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """PoinTr's ``l1``, half the sum of the mean distances, and ``l2``, the sum of mean squares."""
    there, back = ops.chamfer(predicted, truth)
    # Measured points lie on the truth, where the root has no gradient.
    l1 = sum(side.clamp(min=1e-12).sqrt().mean(1) for side in (there, back)) / 2
    return dict(l1=torch.as_tensor(l1), l2=there.mean(1) + back.mean(1))


def depth_loss(
    completion: Completion, truth: Tensor, camera: Tensor, image_size: tuple[int, int]
) -> Tensor:
    """The mean error in log depth of the centres on whose rays the truth has a point."""
    proposed, refined, true = (
        ops.project(points, camera, image_size)
        for points in (completion.proposed, completion.refined, truth)
    )
    side = constant_like(truth, image_size[::-1])
    true_places = torch.cat([true.pixels / side, (~true.valid)[..., None].float()], dim=2)
    nearest = ops.knn(F.pad(proposed.pixels.detach() / side, (0, 1)), true_places, 1)
    known = nearest.squared_distances[..., 0] < _SAME_RAY**2
    target = true.depth.gather(1, nearest.indices[..., 0]).clamp(min=1e-6)
    errors = (torch.stack([proposed.depth, refined.depth]).clamp(min=1e-6) / target).log().abs()
    return (errors.mean(0) * known).sum(1) / known.sum(1).clamp(min=1)
