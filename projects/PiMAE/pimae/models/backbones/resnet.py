"""mmdet's ResNet with ImageNet weights from the Hugging Face hub or from a file."""

import re
from pathlib import Path
from typing import Any

import torch
from mmdet.models import backbones as host
from mmengine.logging import print_log
from torch import Tensor

from pimae.errors import UserError
from pimae.registry import MODELS

_HUB_FILE = 'model.safetensors'
_FILE_ENDINGS = ('.safetensors', '.pth', '.pt', '.bin')


def _find(weights: str) -> Path:
    """The file that ``weights`` names, or else the hub's file, downloaded once."""
    path = Path(weights).expanduser()
    if path.is_dir():
        path /= _HUB_FILE
    if path.is_file():
        return path
    if path.suffix in _FILE_ENDINGS or not re.fullmatch(r'\w[\w.-]*/[\w.-]+', weights):
        raise UserError(f'{path}: no such file of ResNet weights')
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(weights, _HUB_FILE))
    except Exception as error:  # The errors of its HTTP client differ between its versions.
        raise UserError(
            f'{weights}: could not be downloaded ({type(error).__name__}). Fetch '
            f'https://huggingface.co/{weights}/resolve/main/{_HUB_FILE} and give its path with '
            '--cfg-options model.backbone.weights=FILE'
        ) from error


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

    def init_weights(self) -> None:
        super().init_weights()
        if self.weights is None:
            print_log('The ResNet starts from random weights, as weights=None.', 'current')
            return
        unused = ('fc.', *(f'layer{stage}.' for stage in range(self.num_stages + 1, 5)))
        stored = {k: v for k, v in _read(_find(self.weights)).items() if not k.startswith(unused)}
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
        """The maps of ``out_indices`` for images (B, 3, H, W), channels last in memory."""
        # Convolutions and pooling are quickest in this layout, on a CPU too.
        return super().forward(x.contiguous(memory_format=torch.channels_last))
