"""ObitoNet's network. It is given measured points, an image and a camera, and nothing else."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pimae import ops
from pimae.errors import UserError
from pimae.layers.position import LearnedPosition
from pimae.layers.transformer import TransformerStack
from pimae.models.backbones.pimae import PointEncoder
from pimae.models.completion.frame import UnitFrame, View
from pimae.models.completion.fusion import Fusion, Photo, nearness
from pimae.models.completion.proposals import FreeProposals, Queries, RayProposals, spread
from pimae.models.completion.support import Support
from pimae.registry import MODELS
from pimae.structures import PointGroups

_OFFSET_UNIT = 0.25  # about the reach of one token


@dataclass(frozen=True)
class Completion:
    """What the network adds to a cloud, in the coordinates of that cloud.

    Attributes:
        points: (B, M, 3), the new points.
        proposed, refined: (B, Q, 3), the missing groups' centres before and after the decoder.
    """

    points: Tensor
    proposed: Tensor
    refined: Tensor


class GroupNetwork(nn.Module):
    """The paper's network (section 3): given where groups are, it predicts their points.

    Args:
        points: The arguments of ``PointEncoder``.
        image: An image encoder's config; ``None`` gives the points-only Point-MAE.
        decoder: The arguments of ``TransformerStack``.
        points_per_token: The size of a predicted group.
    """

    def __init__(
        self,
        width: int,
        points: dict,
        image: dict | None,
        decoder: dict,
        points_per_token: int,
        fusion_heads: int = 8,
    ):
        super().__init__()
        self.decoder_heads = decoder['heads']
        self.points = PointEncoder(width, **points)
        self.points_norm = nn.LayerNorm(width)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, width))
        self.position = LearnedPosition(width)
        self.decoder = TransformerStack(width=width, **decoder)
        self.decoder_norm = nn.LayerNorm(width)
        # The paper's two 1 x 1 convolutions, with the channels last.
        self.head = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, 3 * points_per_token)
        )
        self.image = self.fusion = None
        if image is not None:
            self.image = MODELS.build(image)
            self.fusion = Fusion(width, fusion_heads, self.image.width, self.decoder_heads)

    def encode(self, groups: PointGroups, images: Tensor | None) -> tuple[Tensor, Photo | None]:
        """The groups' tokens (B, G, C), and the photograph unless there is none to use."""
        tokens = self.points_norm(self.points(groups))
        if images is None or self.image is None or self.fusion is None:
            return tokens, None
        return tokens, self.fusion.photo(images, self.image(images))

    def fuse(self, tokens: Tensor, photo: Photo | None, places: Tensor | None = None) -> Tensor:
        return (
            tokens if photo is None or self.fusion is None else self.fusion(tokens, photo, places)
        )

    def decode(
        self,
        tokens: Tensor,
        centres: Tensor,
        queries: Queries,
        photo: Photo | None,
        view: View | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Features (B, G + Q, C) and offsets (B, G + Q, K, 3) of the groups, then the queries."""
        asked = self.mask_token + queries.features
        centres = torch.cat([centres, queries.centres], dim=1)
        places = None if view is None else view.locate(centres.detach()).clamp(-1, 2)
        x = self.fuse(torch.cat([tokens, asked], dim=1) + self.position(centres), photo, places)
        bias = None
        if places is not None:
            bias = nearness(places, places, self.decoder_heads)
            if photo is not None and self.fusion is not None:
                bias = bias + self.fusion.decoder_logits(photo, places)
        x = self.decoder_norm(self.decoder(x, mask=bias))
        return x, _OFFSET_UNIT * self.head(x).float().unflatten(2, (-1, 3))


class CompletionNetwork(GroupNetwork):
    """The paper's network, which first proposes where groups are missing.

    Args:
        num_inputs: The measured points that it takes.
        num_queries: The missing groups that it proposes.
        num_anchors: The measured points that guide those on a camera's rays.
        upsample: The size of the completed cloud over that of the measured one.
        **network: The other arguments of ``GroupNetwork``.
    """

    def __init__(
        self,
        num_inputs: int,
        num_queries: int,
        num_anchors: int,
        upsample: float = 3,
        **network: Any,
    ):
        width, num_groups = network['width'], network['points']['num_groups']
        self.num_inputs = num_inputs
        self.num_new = round((upsample - 1) * num_inputs)
        if self.num_new < 1 or num_anchors > num_inputs:
            raise UserError('upsample must be over 1, and num_anchors at most num_inputs')
        each = math.ceil(self.num_new / (num_groups + num_queries))
        super().__init__(points_per_token=each, **network)
        self.free = FreeProposals(width, num_groups, num_queries)
        self.rays = RayProposals(width, num_queries, num_anchors)
        self.support = None if self.image is None else Support(width)
        self.slide = nn.Linear(width, 1)
        for parameter in self.slide.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, points: Tensor, images: Tensor, camera: Tensor | None, use_image: bool = True
    ) -> Completion:
        """Complete ``points`` (B, num_inputs, 3), given in any units.

        Args:
            images: (B, 3, H, W) RGB from 0 to 1.
            camera: (B, 3, 4), from the points to those images.
        """
        frame = UnitFrame.around(points, camera)
        points = frame.enter(ops.group(points, ops.farthest_point_sample(points, points.shape[1])))
        groups = self.points.cut(points)
        tokens, photo = self.encode(groups, images if use_image else None)
        view = None if camera is None else frame.view(camera, (images.shape[2], images.shape[3]))
        if view is None:
            queries = self.free(self.fuse(tokens, photo), groups.centres)
        else:
            queries = self._along_rays(points, view, photo)
        features, offsets = self.decode(tokens, groups.centres, queries, photo, view)

        refined = queries.centres
        if view is not None:
            slide = self.slide(features[:, tokens.shape[1] :]).float().tanh() / 2
            refined = view.eye + (refined - view.eye) * slide.exp()
        new = spread(torch.cat([groups.centres, refined], dim=1), offsets, self.num_new)
        return Completion(*map(frame.leave, (new, queries.centres, refined)))

    def _along_rays(self, points: Tensor, view: View, photo: Photo | None) -> Queries:
        places = self.rays.aim(points, view)
        if photo is None or self.fusion is None or self.support is None:
            return self.rays(points, view, places, 0.0)
        anchors = view.locate(points[:, : self.rays.num_anchors])
        queries = self.rays(points, view, places, self.fusion.anchor_logits(photo, places, anchors))
        with torch.no_grad():
            below = self.support.feet(photo, places)
            feet = self.rays(points, view, below, self.fusion.anchor_logits(photo, below, anchors))
        return self.support(queries, feet, view)
