"""From RGB images (B, 3, H, W), 0 to 1, to a grid of patch features (B, rows, columns, width)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pimae.errors import UserError
from pimae.io.hub import import_transformers, load_from_hub
from pimae.layers.constants import constant_like
from pimae.models.backbones.pimae import ImageEncoder
from pimae.registry import MODELS

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Both then give one token a patch; ViTMAE would otherwise drop three in four.
_HUB_OPTIONS: dict[str, dict] = {
    'vit': dict(add_pooling_layer=False),
    'vit_mae': dict(mask_ratio=0.0),
}
# All that a trained model's config must say of it. Other keys can name code to download.
_ARCHITECTURE = (
    *('model_type', 'hidden_size', 'num_hidden_layers', 'num_attention_heads', 'intermediate_size'),
    *('image_size', 'patch_size', 'hidden_act', 'layer_norm_eps', 'qkv_bias'),
)


def _normalise(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    shift, scale = constant_like(images, [mean, std])[..., None, None]
    return (images - shift) / scale


@MODELS.register_module()
class PiMAEImageGrid(nn.Module):
    """PiMAE's image encoder, which ``--pretrained`` fills. The arguments are ``ImageEncoder``'s."""

    def __init__(self, width: int, **encoder: Any):
        super().__init__()
        self.width = width
        self.encoder = ImageEncoder(width, **encoder)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.encoder.cut(_normalise(images, *_IMAGENET))
        return self.encoder(patches).unflatten(1, (patches.rows, patches.columns))


def _check_architecture(name: str, stated: Any) -> None:
    found = load_from_hub('AutoConfig', name)
    if (kind := found.model_type) not in _HUB_OPTIONS:
        raise UserError(f'{name}: a {kind} model, but the image encoder is a ViT or a ViTMAE')
    other = {k: getattr(found, k) for k in _ARCHITECTURE if getattr(found, k) != getattr(stated, k)}
    if other:
        raise UserError(
            f"{name}: add {other} to the image encoder's architecture in the config, so that the "
            'trained model can be built without it'
        )


@MODELS.register_module()
class HubImageGrid(nn.Module):
    """A pre-trained ViT or ViTMAE, without its CLS token.

    Args:
        name: A Hugging Face repository, or a folder. ``None`` reads nothing, for a trained model.
        mean, std: The RGB statistics, on a scale of 0 to 1, that it was trained with.
        architecture: Where its ``transformers`` config differs from that of ViT-Base.
    """

    def __init__(
        self,
        name: str | None,
        mean: Sequence[float],
        std: Sequence[float],
        architecture: dict | None = None,
    ):
        super().__init__()
        stated = {'model_type': 'vit', **(architecture or {})}
        kind = stated['model_type']
        if kind not in _HUB_OPTIONS or stated.keys() - set(_ARCHITECTURE):
            raise UserError(f'architecture: expected a vit or vit_mae, and keys of {_ARCHITECTURE}')
        library = import_transformers(name or kind)
        config = library.AutoConfig.for_model(**stated)
        if name is None:
            options = dict(_HUB_OPTIONS[kind])
            config.update({key: options.pop(key) for key in [*options] if hasattr(config, key)})
            self.vit = library.AutoModel.from_config(config, **options)
        else:
            _check_architecture(name, config)
            self.vit = load_from_hub('AutoModel', name, **_HUB_OPTIONS[kind]).float()
        self.width = self.vit.config.hidden_size
        self.mean, self.std = mean, std

    def forward(self, images: Tensor) -> Tensor:
        config = self.vit.config
        rows, columns = (side // config.patch_size for side in images.shape[2:])
        options: dict[str, Any] = {}
        if config.model_type == 'vit_mae':  # It sorts the patches by this, even to hide none.
            order = torch.arange(rows * columns, device=images.device)
            options['noise'] = order.float().expand(len(images), -1)
        output = self.vit(
            _normalise(images, self.mean, self.std), interpolate_pos_encoding=True, **options
        )
        return output.last_hidden_state[:, 1:].unflatten(1, (rows, columns))
