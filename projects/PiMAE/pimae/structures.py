"""What travels between the parts of the pre-training model."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar('T')


@dataclass(frozen=True)
class Frames:
    """A batch of paired clouds and images.

    Attributes:
        points: (B, N, 3) in metres, in farthest-point order, so any prefix is an even sample.
        images: (B, 3, H, W), normalised RGB.
        camera: (B, 3, 4), from points to (u d, v d, d); (u, v) are 0-based pixel centres.
    """

    points: Tensor
    images: Tensor
    camera: Tensor


@dataclass(frozen=True)
class PointGroups:
    """``centres`` (B, G, 3) and the ``offsets`` (B, G, K, 3) of their nearest points, in metres."""

    centres: Tensor
    offsets: Tensor


@dataclass(frozen=True)
class Patches:
    """``pixels`` (B, rows * columns, size * size * 3), row by row, each patch channels last."""

    pixels: Tensor
    rows: int
    columns: int
    size: int

    @property
    def image_size(self) -> tuple[int, int]:
        return self.rows * self.size, self.columns * self.size

    def to_images(self) -> Tensor:
        """The (B, 3, H, W) images that the patches tile."""
        tiles = self.pixels.reshape(-1, self.rows, self.columns, self.size, self.size, 3)
        return tiles.permute(0, 5, 1, 3, 2, 4).reshape(-1, 3, *self.image_size)


@dataclass(frozen=True)
class Scene:
    """Frames cut into one piece per token. A one-branch model leaves the other part ``None``.

    Attributes:
        camera, cloud: The ``camera`` and the ``points`` of the ``Frames``.
    """

    groups: PointGroups | None
    patches: Patches | None
    camera: Tensor
    cloud: Tensor | None = None

    @property
    def num_groups(self) -> int:
        return 0 if self.groups is None else self.groups.centres.shape[1]

    @property
    def num_patches(self) -> int:
        return 0 if self.patches is None else self.patches.pixels.shape[1]


@dataclass(frozen=True)
class TokenMask:
    """A split of each frame's tokens, with the same counts in every frame.

    Attributes:
        order: (B, L) token indices, the visible ones first.
        num_visible: How many are visible.
    """

    order: Tensor
    num_visible: int

    @classmethod
    def keep_lowest(cls, scores: Tensor, num_visible: int) -> 'TokenMask':
        return cls(scores.argsort(dim=1), num_visible)

    @property
    def visible_index(self) -> Tensor:
        return self.order[:, : self.num_visible]

    @property
    def hidden_index(self) -> Tensor:
        return self.order[:, self.num_visible :]

    @property
    def rank(self) -> Tensor:
        """(B, L), the place of each token in ``order``."""
        places = torch.arange(self.order.shape[1], device=self.order.device)
        return torch.empty_like(self.order).scatter(1, self.order, places.expand_as(self.order))

    @property
    def hidden(self) -> Tensor:
        """(B, L), ``True`` where a token is hidden."""
        return self.rank >= self.num_visible


@dataclass(frozen=True)
class Paired(Generic[T]):
    """One value per modality; ``None`` for the one that a one-branch model lacks."""

    points: T | None
    image: T | None


@dataclass(frozen=True)
class Encoding:
    """The shared encoder's output: ``cls`` (B, C) and the visible ``tokens`` (B, V, C)."""

    cls: Tensor
    tokens: Paired[Tensor]


@dataclass(frozen=True)
class Decoding:
    """Decoder ``features`` (B, L, C) of every token, with what they came from."""

    scene: Scene
    masks: Paired[TokenMask]
    encoding: Encoding
    features: Paired[Tensor]


@dataclass(frozen=True)
class TokenSizes:
    """What a head must know of the model: its widths, points per group and patch side."""

    encoder_width: int
    width: int
    group_size: int
    patch_size: int
