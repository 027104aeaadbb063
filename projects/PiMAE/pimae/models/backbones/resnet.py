"""mmdet's ResNet with ImageNet weights from the Hugging Face hub or from a file."""

from pathlib import Path
from typing import Any

import torch
from mmdet.models import backbones as host
from mmengine.logging import print_log
from torch import Tensor

from pimae.errors import UserError
from pimae.io.weights import find_weights
from pimae.layers.stand_ins import use_stand_ins
from pimae.registry import MODELS


def _read(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    try:
        if path.suffix == '.safetensors':
            return load_file(path)
        return dict(torch.load(path, map_location='cpu', weights_only=True))
    except Exception as error:  # A damaged file can raise almost anything.
        raise UserError(f'{path}: truncated, damaged or not a file of named tensors') from error


@MODELS.register_module()
class ResNet(host.ResNet):
    """``init_weights`` loads every tensor or fails. A trained model is built without a download.

    Args:
        weights: A hub name, or a file or its folder, with the tensor names of torchvision and
            timm. Only ``None`` starts from random weights.
        **kwargs: The other arguments of mmdet's ``ResNet``.
    """

    def __init__(
        self, depth: int = 50, weights: str | None = 'timm/resnet50.tv_in1k', **kwargs: Any
    ):
        super().__init__(depth, **kwargs)
        self.weights = weights
        use_stand_ins(self)

    def init_weights(self) -> None:
        super().init_weights()
        if self.weights is None:
            print_log('The ResNet starts from random weights, as weights=None.', 'current')
            return
        unused = ('fc.', *(f'layer{stage}.' for stage in range(self.num_stages + 1, 5)))
        file = find_weights(self.weights, 'with --cfg-options model.backbone.weights=FILE')
        stored = {k: v for k, v in _read(file).items() if not k.startswith(unused)}
        try:
            self.load_state_dict(stored)
        except RuntimeError as error:
            fault = str(error).splitlines()[1].strip()[:120]
            raise UserError(
                f'{self.weights}: not the weights of a ResNet-{self.depth} with the tensor names '
                f'of torchvision and timm: {fault}'
            ) from error
        print_log(f'Loaded {len(stored)} tensors into the ResNet from {self.weights}.', 'current')

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """The maps of ``out_indices`` for images (B, 3, H, W)."""
        # Channels last is the quickest layout, but on a CPU torch 2.13 corrupts memory in the
        # gradient of a strided 1 x 1 convolution that has only a few channels.
        layout = torch.contiguous_format if self.base_channels % 16 else torch.channels_last
        return super().forward(x.contiguous(memory_format=layout))
