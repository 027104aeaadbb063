"""Where the missing geometry is: the centres that the paper takes from the whole cloud."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pimae import ops
from pimae.models.completion.frame import View
from pimae.models.completion.fusion import FAST, GUESSES, grid_places, squared_distances

_NEIGHBOURS = 8
_CANDIDATES_PER_QUERY = 8
_MAX_STRETCH = 3.0  # A plane is followed to this many times, or this share of, its point's depth.
_PAIR_FEATURES, _SUMMARY = 7, 8


@dataclass(frozen=True)
class Queries:
    """Proposed ``centres`` (B, Q, 3), and ``features`` (B, Q, C) to start their tokens."""

    centres: Tensor
    features: Tensor

    @classmethod
    def blank(cls, centres: Tensor) -> 'Queries':
        return cls(centres, torch.zeros_like(centres[..., :1]))


def spread(centres: Tensor, offsets: Tensor, count: int) -> Tensor:
    """``count`` of the points at ``offsets`` (B, G, K, 3) from ``centres``, shared out evenly."""
    return (centres[:, :, None] + offsets).transpose(1, 2).flatten(1, 2)[:, :count]


class FreeProposals(nn.Module):
    """With no camera, each measured group proposes centres from its token and the cloud's."""

    def __init__(self, width: int, num_groups: int, num_queries: int):
        super().__init__()
        self.num_queries = num_queries
        each = math.ceil(num_queries / num_groups)
        self.predict = nn.Sequential(
            nn.LayerNorm(2 * width),
            nn.Linear(2 * width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 3 * each),
        )

    def forward(self, tokens: Tensor, centres: Tensor) -> Queries:
        whole = tokens.amax(1, keepdim=True).expand_as(tokens)
        offsets = self.predict(torch.cat([tokens, whole], dim=2)).unflatten(2, (-1, 3))
        return Queries.blank(spread(centres, offsets, self.num_queries))


class RayProposals(nn.Module):
    """With a camera, centres lie on rays through the parts of the image that have no points.

    Each of some measured points, the anchors, offers a ray two depths: its own, and that at which
    its tangent plane meets the ray. Each head weighs the anchors in its own way, and a small
    network chooses among the heads' guesses.
    """

    def __init__(self, width: int, num_queries: int, num_anchors: int):
        super().__init__()
        self.num_queries = num_queries
        self.num_anchors = num_anchors
        weights = torch.zeros(GUESSES, _PAIR_FEATURES)
        weights[:, 0] = -torch.linspace(0.5, 3, GUESSES)  # from broad to near
        weights[::2, 1] = -1  # Every other head starts with a liking for flat places.
        self.preference = nn.Parameter(weights / FAST)
        self.embed = nn.Sequential(
            nn.Linear(_SUMMARY * GUESSES + 3, width), nn.GELU(), nn.Linear(width, width)
        )
        self.choose = nn.Linear(width, 2 * GUESSES + 1)
        for parameter in self.choose.parameters():
            nn.init.zeros_(parameter)

    def aim(self, points: Tensor, view: View) -> Tensor:
        """Places (B, Q, 2) spread evenly over the gaps that ``points`` leave in the image."""
        side = math.ceil(math.sqrt(_CANDIDATES_PER_QUERY * self.num_queries))
        cells = F.pad(grid_places(side, side, points.device), (0, 1)).expand(len(points), -1, -1)
        behind = view.project(points).depth[..., None] <= 0
        taken = torch.cat([view.locate(points), behind.float()], dim=2)
        gaps = ops.knn(cells, taken, 1).squared_distances[..., 0]
        gaps, order = gaps.sort(dim=1, descending=True, stable=True)
        # A gap counts from half the spacing of the queries, and there are always enough of them.
        least = gaps[:, 2 * self.num_queries, None].clamp(max=0.25 / self.num_queries)
        cells = ops.group(cells, torch.where(gaps >= least, order, order[:, :1]))
        return ops.group(cells, ops.farthest_point_sample(cells, self.num_queries))[..., :2]

    def forward(
        self, points: Tensor, view: View, places: Tensor, likeness: Tensor | float
    ) -> Queries:
        """Put a centre on the ray of each of ``places``.

        Args:
            points: (B, N, 3) in farthest-point order; the first are the anchors.
            likeness: What the image adds to the logits (B, Q, GUESSES, anchors), or 0.
        """
        rays, eye = view.rays(places), view.eye
        depth = (points - eye)[..., 1:2].clamp(min=1e-2)
        seen = torch.cat([(points - eye)[..., ::2] / depth, depth.log()], dim=2)
        typical = seen[..., 2:].mean(1, keepdim=True)
        slopes, roughness = _tangent_planes(points, seen, self.num_anchors)
        anchors = seen[:, : self.num_anchors] - F.pad(typical, (2, 0))
        towards, own = rays[..., ::2], anchors[:, None, :, 2]

        dx, dz = (towards[:, :, None, axis] - anchors[:, None, :, axis] for axis in (0, 1))
        nearer = 1 + dx * slopes[:, None, :, 0] + dz * slopes[:, None, :, 1]
        step = -nearer.clamp(1 / _MAX_STRETCH, _MAX_STRETCH).log()
        plane = own + step
        apart = (1e3 * squared_distances(towards, anchors[..., :2])).log1p()
        sideways = (1e3 * dx.square()).log1p()
        level = slopes[:, None, :, 1].tanh()  # floors and table tops
        features = (apart, roughness[:, None], sideways, level, 3 * step.abs(), 3 * plane, 3 * own)
        pairs = torch.stack(torch.broadcast_tensors(*features), dim=2)
        logits = torch.einsum('hf,bqfp->bqhp', FAST * self.preference, pairs) + likeness

        weights = logits.float().softmax(3)
        of_anchors = torch.cat([anchors, slopes.tanh()], dim=2)
        means = (weights.flatten(1, 2) @ of_anchors).unflatten(1, (-1, GUESSES)).float()
        mean, square = (weights @ torch.stack([plane, plane.square()], dim=3)).float().unbind(3)
        guesses = torch.cat([mean, means[..., 2]], dim=2)
        consensus = guesses.mean(2, keepdim=True)
        summary = [
            5 * (guesses - consensus),
            5 * (square - mean.square()).clamp(min=1e-4).sqrt(),
            logits.amax(3) / 5,  # how well the best anchor suits
            3 * (means[..., :2] - towards[:, :, None]).flatten(2),
            means[..., 3:].flatten(2),
            3 * torch.cat([towards, consensus], dim=2),
        ]
        tokens = self.embed(torch.cat(summary, dim=2))
        choice, shift = self.choose(tokens).float().split([2 * GUESSES, 1], dim=2)
        log_depth = (choice.softmax(2) * guesses).sum(2, keepdim=True) + 0.2 * shift.tanh()
        return Queries(eye + rays * (log_depth + typical).exp(), tokens)


def _tangent_planes(points: Tensor, seen: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The planes through the first ``count`` points, on which inverse depth is linear.

    Args:
        seen: (B, N, 3), each point's ray as x and z, and its log depth.

    Returns:
        (B, count, 2) relative slopes of inverse depth, and (B, count) the log of the misfit.
    """
    near = ops.knn(points[:, :count], points, _NEIGHBOURS).indices
    offsets = ops.group(seen, near) - seen[:, :count, None]
    across, change = offsets[..., :2], (-offsets[..., 2:]).expm1()
    with torch.autocast(points.device.type, enabled=False):
        normal = across.mT @ across + 1e-5 * torch.eye(2, device=points.device)
        slopes = torch.linalg.solve_ex(normal, across.mT @ change).result.nan_to_num(0, 0, 0)
        misfit = (across @ slopes - change).square().mean((2, 3)).sqrt()
    return slopes[..., 0], (misfit / 0.003).log1p()
