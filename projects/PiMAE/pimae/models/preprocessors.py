"""From a stored batch to the model's input."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from pimae.registry import MODELS, TRANSFORMS
from pimae.structures import Frames


@MODELS.register_module()
class FramePreprocessor(BaseDataPreprocessor):
    """Moves a batch of ``PairedFrames`` to the device, normalises it and augments it there.

    Args:
        mean, std: RGB statistics on a scale of 0 to 255; ImageNet's by default.
        augments: Transforms from ``Frames`` to ``Frames``, applied in training only.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        augments: Sequence[dict] = (),
    ):
        super().__init__(non_blocking=True)
        self.register_buffer('mean', torch.tensor(mean), persistent=False)
        self.register_buffer('std', torch.tensor(std), persistent=False)
        self.augments = [TRANSFORMS.build(augment) for augment in augments]

    def forward(self, data: dict, training: bool = False) -> dict:
        points, images, camera = self.cast_data([data['points'], data['images'], data['camera']])
        images = torch.addcmul(-self.mean / self.std, images, 1 / self.std)
        frames = Frames(points, images.permute(0, 3, 1, 2), camera)
        if training:
            with torch.autocast(self.device.type, enabled=False):  # cameras need float32
                for augment in self.augments:
                    frames = augment(frames)
        return dict(frames=frames, indices=data['indices'])

    def to_rgb(self, images: Tensor) -> Tensor:
        """Normalised images (B, 3, H, W) back to bytes (B, H, W, 3)."""
        return (images.permute(0, 2, 3, 1) * self.std + self.mean).round().clamp(0, 255).byte()
