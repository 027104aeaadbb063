"""What the two conversions share."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mmengine.config import Config
from torch import Tensor

from pimae import config_path

Weights = dict[str, Tensor]
Rules = Sequence[tuple[str, str]]

# The parts of a transformer block, as torch and timm name them.
_BLOCK_PARTS = (
    (r'(self_attn|attn)\.', 'attention.'),
    (r'multihead_attn\.', 'cross_attention.'),
    (r'(linear|mlp\.fc)(?=[12])', 'ffn.fc'),
    (r'norm1\.', 'attention_norm.'),
    (r'norm[23]\.', 'ffn_norm.'),
)


class Converted(NamedTuple):
    weights: Weights
    config: Config
    classes: Sequence[str] = ()


def shipped_config(name: str) -> Config:
    return Config.fromfile(config_path(f'pimae/{name}'))


def count_blocks(weights: Weights, stack: str) -> int:
    """How many blocks are numbered under the prefix ``stack``."""
    return sum(key.startswith(f'{stack}.') and key.endswith('.norm1.weight') for key in weights)


def rename(weights: Weights, rules: Rules) -> Weights:
    """Give tensors our names, and make 1 x 1 convolutions linear layers.

    Args:
        rules: Patterns for the start of a name, with their replacements. The first match counts.
    """
    renamed = {}
    for key, tensor in weights.items():
        key = _replace_start(key, rules)
        if block := re.fullmatch(r'(.*\.blocks\.\d+\.)(.*)', key):
            part = _replace_start(block[2], _BLOCK_PARTS)
            key = block[1] + part.replace('in_proj_', 'qkv.').replace('out_proj', 'proj')
        renamed[key] = tensor.flatten(1) if key.endswith('.weight') and tensor.ndim > 2 else tensor
    return renamed


def _replace_start(key: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        if match := re.match(pattern, key):
            return match.expand(replacement) + key[match.end() :]
    return key
