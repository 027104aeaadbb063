"""Every way in which the photograph reaches the points.

Each starts at zero, so switching the image on changes nothing until it has been trained. Places
in the image are (B, N, 2), from 0 to 1 across and down.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pimae.layers.constants import constant_like
from pimae.layers.transformer import Attention
from pimae.models.heads.reconstruction import sample_bilinear

# The weights of a few raw features must grow to several units, far more than a layer's do.
FAST = 10.0
GUESSES = 6  # the heads that each guess the depth of a ray
_LEARNED_LOOK = 8
# Per part of a look (hue, brightness, learned): its channels, and a difference that is noticeable.
_LOOK_PARTS = ((3, 0.05), (1, 0.1), (_LEARNED_LOOK, 0.5))


def grid_places(rows: int, columns: int, device: torch.device) -> Tensor:
    """The centres (rows * columns, 2) of a grid's cells, row by row."""
    down, across = ((torch.arange(n, device=device) + 0.5) / n for n in (rows, columns))
    return torch.cartesian_prod(down, across).flip(1)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """(B, N, M) between the rows of ``a`` (B, N, C) and ``b`` (B, M, C)."""
    with torch.autocast(a.device.type, enabled=False):
        a, b = a.float(), b.float()
        lengths = a.square().sum(2)[:, :, None] + b.square().sum(2)[:, None]
        return torch.baddbmm(lengths, a, b.mT, alpha=-2).clamp(min=0)


def nearness(queries: Tensor, keys: Tensor, heads: int) -> Tensor:
    """An attention bias (B, heads, N, M) that falls with distance in the image, as in ALiBi.

    The first head sees the whole image, and the last a thirtieth of its side.
    """
    slopes = torch.logspace(0, 1.5, heads, device=queries.device)[:, None, None]
    return -slopes * squared_distances(queries, keys).sqrt()[:, None]


def _read(grid: Tensor, places: Tensor) -> Tensor:
    return sample_bilinear(grid.float(), places * constant_like(places, grid.shape[2:0:-1]) - 0.5)


@dataclass(frozen=True)
class Photo:
    """RGB ``pixels`` (B, H, W, 3) from 0 to 1, and patch ``tokens`` (B, rows, columns, C)."""

    pixels: Tensor
    tokens: Tensor

    def shades(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Hue (B, N, 3) and brightness (B, N, 1) in logarithms, where a shadow leaves the hue."""
        color = (_read(self.pixels, places) + 0.03).log()
        brightness = color.mean(2, keepdim=True)
        return color - brightness, brightness + 1


class Fusion(nn.Module):
    """Cross-attention from point tokens to image tokens (section 3.3), and what a camera adds."""

    def __init__(self, width: int, heads: int, image_width: int, decoder_heads: int):
        super().__init__()
        self.adapt = nn.Sequential(nn.LayerNorm(image_width), nn.Linear(image_width, width))
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.learned_look = nn.Linear(width, _LEARNED_LOOK)
        self.paint = nn.Linear(sum(size for size, _ in _LOOK_PARTS), width)
        self.anchor_weights = nn.Parameter(torch.zeros(GUESSES, len(_LOOK_PARTS)))
        self.decoder_weights = nn.Parameter(torch.zeros(decoder_heads, len(_LOOK_PARTS)))
        for parameter in (*self.attention.proj.parameters(), *self.paint.parameters()):
            nn.init.zeros_(parameter)

    def photo(self, images: Tensor, features: Tensor) -> Photo:
        return Photo(images.permute(0, 2, 3, 1), self.adapt(features))

    def forward(self, tokens: Tensor, photo: Photo, places: Tensor | None) -> Tensor:
        """Add what the image shows to ``tokens`` (B, N, C), whose ``places`` need a camera."""
        patches, bias = photo.tokens.flatten(1, 2), None
        if places is not None:
            cells = grid_places(photo.tokens.shape[1], photo.tokens.shape[2], places.device)
            bias = nearness(places, cells.expand(len(places), -1, -1), self.attention.heads)
            tokens = tokens + self.paint(torch.cat(self._looks(photo, places), dim=2))
        return tokens + self.attention(self.norm(tokens), patches, patches, bias)

    def anchor_logits(self, photo: Photo, rays: Tensor, anchors: Tensor) -> Tensor:
        """(B, Q, GUESSES, P), for a ray and a point, by their places, to share a surface."""
        contrasts = self._contrasts(photo, rays, anchors)
        return torch.einsum('hf,bqfp->bqhp', FAST * self.anchor_weights, contrasts)

    def decoder_logits(self, photo: Photo, places: Tensor) -> Tensor:
        """(B, decoder heads, N, N), likewise for two tokens."""
        contrasts = self._contrasts(photo, places, places)
        return torch.einsum('hf,bqfp->bhqp', FAST * self.decoder_weights, contrasts)

    def _contrasts(self, photo: Photo, first: Tensor, second: Tensor) -> Tensor:
        """(B, N, parts, M), how unlike the image looks at each pair of places."""
        parts = zip(self._looks(photo, first), self._looks(photo, second), _LOOK_PARTS, strict=True)
        squares = [squared_distances(a / step, b / step) for a, b, (_, step) in parts]
        return torch.stack(squares, dim=2).log1p()

    def _looks(self, photo: Photo, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return *photo.shades(places), _read(self.learned_look(photo.tokens), places)
