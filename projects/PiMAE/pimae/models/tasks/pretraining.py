"""PiMAE (arXiv 2303.08129): mask, encode, decode, reconstruct."""

from functools import partial
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from pimae.errors import UserError
from pimae.registry import MODELS
from pimae.structures import Decoding, Encoding, Frames, Paired, Scene, TokenSizes


@MODELS.register_module()
class PiMAE(BaseModel):
    """A masked autoencoder of paired clouds and images.

    Args:
        heads: Reconstruction heads by name; one set to ``None`` is left out. The head ``x``
            gives ``loss_x``, and the total is their plain sum (eq. 5).
        init_std: Of every linear layer's initial weights. ``None`` keeps PyTorch's, which are
            larger in narrow layers such as the position code's.
    """

    def __init__(
        self,
        backbone: dict,
        neck: dict,
        masking: dict,
        heads: dict[str, dict | None],
        init_std: float | None = 0.02,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ):
        super().__init__(data_preprocessor or dict(type='pimae.FramePreprocessor'), init_cfg)
        self.backbone = MODELS.build(backbone)
        self.masking = MODELS.build(masking)
        points, image = self.backbone.points, self.backbone.image
        # A modality without an encoder has no decoder either.
        absent = {name: None for name, x in (('points', points), ('image', image)) if x is None}
        self.neck = MODELS.build(
            {**neck, **absent}, default_args=dict(encoder_width=self.backbone.width)
        )
        sizes = TokenSizes(
            encoder_width=self.backbone.width,
            width=self.neck.width,
            group_size=0 if points is None else points.group_size,
            patch_size=0 if image is None else image.patch_size,
        )
        self.heads: Any = nn.ModuleDict()
        for name, head in heads.items():
            if head is not None:
                self.heads[name] = MODELS.build(head, default_args=dict(sizes=sizes))
        if init_std is not None:
            self.apply(partial(_initialise, std=init_std))

    def decode(self, frames: Frames, seeds: list[int] | None = None) -> Decoding:
        """Mask, encode and decode. ``seeds``, one per frame, fix the masks."""
        scene = self.backbone.cut(frames)
        masks = self.masking(scene, _mask_noise(scene, seeds))
        return self.neck(self.backbone(scene, masks), scene, masks)

    def loss(self, frames: Frames, seeds: list[int] | None = None) -> dict[str, Tensor]:
        """Each head's loss for each frame, (B,)."""
        decoding = self.decode(frames, seeds)
        return {f'loss_{name}': head.loss(decoding) for name, head in self.heads.items()}

    def forward(
        self, frames: Frames, indices: list[int], mode: str = 'tensor'
    ) -> dict[str, Tensor] | list[dict[str, float]] | Encoding:
        """mmengine's entry point.

        Args:
            indices: Each frame's place in its data set, which fixes its validation masks.
            mode: ``loss`` for training, ``predict`` for each frame's losses under fixed masks,
                or ``tensor`` for the encoding of the unmasked frames.
        """
        if mode == 'loss':
            return self.loss(frames)
        if mode == 'predict':
            losses = self.loss(frames, seeds=indices)
            rows = torch.stack(list(losses.values()), dim=1).tolist()
            return [dict(zip(losses, row, strict=True)) for row in rows]
        if mode == 'tensor':
            return self.backbone(self.backbone.cut(frames), Paired(None, None))
        raise UserError(f"mode must be 'loss', 'predict' or 'tensor', not {mode!r}")


def _mask_noise(scene: Scene, seeds: list[int] | None) -> Tensor:
    count, device = scene.num_groups + scene.num_patches, scene.camera.device
    if seeds is None:
        return torch.rand(len(scene.camera), count, device=device)
    # Drawn per frame on the host, so that neither batch size nor device changes a mask.
    rows = [torch.rand(count, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
    return torch.stack(rows).to(device)


def _initialise(module: nn.Module, std: float) -> None:
    if isinstance(module, nn.Linear):
        nn.init.trunc_normal_(module.weight, std=std)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
