"""Classification from the CLS token (PiMAE section 4.2), for few-shot episodes."""

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from torch import Tensor, nn

from pimae.models.preprocessors import FramePreprocessor
from pimae.registry import MODELS
from pimae.structures import Paired


@MODELS.register_module()
class ImagePreprocessor(FramePreprocessor):
    """Moves a batch of ``ClassImages`` to the device, and resizes and augments it there.

    Args:
        size: The side of the model's input.
        crop: The shortest side of a random crop in training, as a fraction. It is also flipped.
        jitter: The largest change of brightness, contrast and saturation in training.
        **statistics: ``mean`` and ``std``; the default is that of pre-training.
    """

    def __init__(self, size: int, crop: float = 0.6, jitter: float = 0.4, **statistics: Any):
        super().__init__(**statistics)
        self.size = size
        self.crop = crop
        self.jitter = jitter

    def forward(self, data: dict, training: bool = False) -> dict:
        """From ``images`` (B, S, S, 3) as RGB bytes to normalised (B, 3, size, size)."""
        data = self.cast_data({key: value for key, value in data.items() if key != 'names'})
        images = data['images'].permute(0, 3, 1, 2).float()
        with torch.autocast(self.device.type, enabled=False):
            if training:
                images = self._crop_and_flip(self._recolour(images))
            else:
                shrinks = images.shape[-1] > self.size
                images = F.interpolate(images, self.size, mode='bilinear', antialias=shrinks)
        return {**data, 'images': (images - self.mean[:, None, None]) / self.std[:, None, None]}

    def _recolour(self, images: Tensor) -> Tensor:
        factors = images.new_empty(3, len(images), 1, 1, 1)
        brightness, contrast, saturation = factors.uniform_(1 - self.jitter, 1 + self.jitter)
        grey = images.mean(1, keepdim=True)
        images = grey.mean((2, 3), keepdim=True).lerp(grey.lerp(images, saturation), contrast)
        return (images * brightness).clamp(0, 255)

    def _crop_and_flip(self, images: Tensor) -> Tensor:
        sides = images.new_empty(len(images), 2).uniform_(self.crop, 1)
        centres = torch.empty_like(sides).uniform_(-1, 1) * (1 - sides)
        sides[:, 0] *= torch.where(torch.rand_like(sides[:, 0]) < 0.5, -1, 1)
        affine = torch.cat([sides.diag_embed(), centres[..., None]], dim=-1)
        grid = F.affine_grid(affine, [len(images), 3, self.size, self.size], align_corners=False)
        return F.grid_sample(images, grid, padding_mode='border', align_corners=False)


@MODELS.register_module()
class FewShotClassifier(BaseModel):
    """Learns the base classes through a linear layer, and gives features for unseen ones.

    Args:
        backbone: Config of a ``pimae.PiMAEBackbone`` with its image branch alone.
        num_classes: How many base classes there are.
    """

    def __init__(
        self,
        backbone: dict,
        num_classes: int,
        data_preprocessor: dict,
        label_smoothing: float = 0.1,
        init_cfg: dict | None = None,
    ):
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = MODELS.build(backbone)
        # As in MAE's linear probe: pre-training leaves the CLS tokens of all images nearly alike.
        self.norm = nn.BatchNorm1d(self.backbone.width, affine=False)
        self.classifier = nn.Linear(self.backbone.width, num_classes)
        self.label_smoothing = label_smoothing

    def features(self, images: Tensor) -> Tensor:
        """The CLS tokens (B, width) of normalised images (B, 3, H, W) of any number of patches."""
        branch = self.backbone.image
        return self.norm(self.backbone.shared(Paired(None, branch(branch.cut(images)))).cls)

    def forward(self, images: Tensor, labels: Tensor | None = None, mode: str = 'tensor') -> Any:
        """The features, the ``loss``, or to ``predict``, each ``feature`` and ``label``."""
        features = self.features(images)
        if mode == 'tensor':
            return features
        assert labels is not None
        if mode == 'predict':
            pairs = zip(features.float().cpu(), labels.tolist(), strict=True)
            return [dict(feature=feature, label=label) for feature, label in pairs]
        logits = self.classifier(features)
        return dict(
            loss=F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing),
            accuracy=100 * (logits.argmax(-1) == labels).float().mean(),
        )
