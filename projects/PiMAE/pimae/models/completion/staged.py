"""What ObitoNet's two protocols share: the batch, the three stages and the points-only rival."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor

from pimae.errors import UserError
from pimae.models.completion.losses import chamfer_losses
from pimae.models.preprocessors import FramePreprocessor
from pimae.registry import MODELS
from pimae.structures import Frames

_IMAGE_BRANCH = ('image', 'fusion', 'support')


@MODELS.register_module()
class CompletionPreprocessor(FramePreprocessor):
    """For ``CompletionPairs``. Images go from 0 to 1, as each encoder has its own statistics."""

    def __init__(self, augments: Sequence[dict] = ()):
        super().__init__((0.0,) * 3, (255.0,) * 3, augments)

    def forward(self, data: dict, training: bool = False) -> dict:
        inputs = {**super().forward(data, training), 'posed': data['posed']}
        if 'wrong_images' in data:
            inputs['wrong'] = super().forward({**data, 'images': data['wrong_images']})['frames']
        return inputs


def draw_noise(points: Tensor, seeds: list[int] | None) -> Tensor:
    """A uniform number for each of ``points`` (B, N, 3); ``seeds``, one a cloud, fix them."""
    if seeds is None:
        return torch.rand(points.shape[:2], device=points.device)
    draws = [np.random.default_rng(seed).random(points.shape[1], np.float32) for seed in seeds]
    return torch.from_numpy(np.stack(draws)).to(points.device)


def radius_of(points: Tensor) -> Tensor:
    """(B, 1, 1), the radius of each cloud (B, N, 3) about its mean."""
    return (points - points.mean(1, keepdim=True)).norm(dim=2).amax(1)[:, None, None]


class StagedModel(BaseModel):
    """A ``network`` trained in the paper's three stages (section 3.5), beside its rival.

    The rival, ``no_image``, is the same network without the image branch. It shares no weight,
    and is trained on the same batches at every step of every stage.
    """

    def __init__(
        self,
        network_class: type,
        network: dict,
        train_no_image: bool = True,
        chamfer: dict[str, float] | None = None,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ):
        super().__init__(data_preprocessor or dict(type='pimae.CompletionPreprocessor'), init_cfg)
        self.chamfer = chamfer or dict(l2=1.0)
        if not set(self.chamfer) <= {'l1', 'l2'}:
            raise UserError(f"model.chamfer weighs 'l1' and 'l2', not {sorted(self.chamfer)}")
        self.network = network_class(**network)
        rival = train_no_image and self.network.image is not None
        self.no_image = network_class(**{**network, 'image': None}) if rival else None
        self.stage = 3

    def set_stage(self, stage: int) -> None:
        """Train the points' side (1), the image branch (2) or both (3)."""
        self.stage = stage if self.network.image is not None else 3
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(self._learns(name.partition('.')[0]))
        self.train(self.training)

    def train(self, mode: bool = True) -> 'StagedModel':
        """Frozen parts stay in evaluation mode, which holds their batch-norm statistics."""
        super().train(mode)
        for name, part in self.network.named_children():
            part.train(mode and self._learns(name))
        return self

    def _learns(self, part: str) -> bool:
        return self.stage == 3 or (part in _IMAGE_BRANCH) == (self.stage == 2)

    def forward(
        self,
        frames: Frames,
        indices: list[int],
        posed: list[bool],
        wrong: Frames | None = None,
        mode: str = 'loss',
    ) -> dict[str, Tensor] | list[dict]:
        """mmengine's entry point, for whole clouds, of which the networks are shown a part.

        Args:
            indices: Each frame's place in its data set, which fixes the part in ``predict``.
            posed: Whether each frame's camera is known.
            wrong: The frames with the images of others.
            mode: ``loss``, or ``predict`` for each frame's clouds.
        """
        if mode == 'loss':
            return self.loss(frames, all(posed))
        if mode != 'predict':
            raise UserError(f"mode must be 'loss' or 'predict', not {mode!r}")
        results = []
        for row, (index, known) in enumerate(zip(indices, posed, strict=True)):
            frame = Frames(*(x[row, None] for x in (frames.points, frames.images, frames.camera)))
            other = None if wrong is None else wrong.images[row, None]
            results.append(self.clouds(frame, index, known, other))
        return results

    def loss(self, frames: Frames, posed: bool) -> dict[str, Tensor]:
        raise NotImplementedError

    def clouds(self, frame: Frames, seed: int, posed: bool, wrong: Tensor | None) -> dict:
        """What ``CompletionMetric`` scores, for a batch of one frame."""
        raise NotImplementedError

    def trained(self) -> dict[str, Any]:
        """The networks that a step trains, by the suffix of their losses."""
        return {'': self.network} | ({'_no_image': self.no_image} if self.no_image else {})

    def rivals(self, images: Tensor, wrong: Tensor | None) -> dict[str, tuple[Any, Tensor]]:
        """Each network with the images that it is scored on, by the name of the score."""
        rivals = {'completion': (self.network, images)}
        if self.no_image is not None:
            rivals['no_image'] = self.no_image, images
        if wrong is not None and self.network.image is not None:
            rivals['wrong_image'] = self.network, wrong
        return rivals

    def weigh(self, predicted: Tensor, truth: Tensor) -> Tensor:
        """The weighted Chamfer losses (B,) between clouds."""
        losses = chamfer_losses(predicted, truth)
        return torch.stack([losses[name] * weight for name, weight in self.chamfer.items()]).sum(0)
