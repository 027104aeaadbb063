"""PiMAE's encoder between a PointNet++ backbone and a detector's head."""

from torch import Tensor, nn

from pimae.layers.encoder import stacked_encoder
from pimae.registry import MODELS


@MODELS.register_module()
class SeedEncoder(nn.Module):
    """Pass the seeds of ``PointNet2SASSG`` through transformer blocks, with no position code.

    Args:
        channels: The width of the seeds. Linear maps lead to the blocks' width and back.
        encoder: Maps the name of each stack to the arguments of a :class:`TransformerStack`.
        residual: Add the result to the seeds, starting from zero, instead of replacing them. The
            detector then starts out as it would without this neck.
    """

    def __init__(self, channels: int, encoder: dict[str, dict], residual: bool = False):
        super().__init__()
        width = next(iter(encoder.values()))['width']
        self.residual = residual
        self.enter = nn.Linear(channels, width)
        self.encoder = stacked_encoder(encoder)
        self.leave = nn.Linear(width, channels)
        if residual:
            nn.init.zeros_(self.leave.weight)
            nn.init.zeros_(self.leave.bias)

    def forward(self, levels: dict[str, list[Tensor]]) -> dict[str, list[Tensor]]:
        """Replace the last of the backbone's ``fp_features``, which is (B, channels, N)."""
        *coarser, seeds = levels['fp_features']
        encoded = self.leave(self.encoder(self.enter(seeds.mT))).mT.contiguous()
        return {**levels, 'fp_features': [*coarser, seeds + encoded if self.residual else encoded]}
