"""A checkpoint as a safetensors file, whose header holds the config and the classes as JSON."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from pimae.errors import UserError

_KEY = 'pimae'


def encode_safetensors(checkpoint: dict) -> bytes:
    """The weights, config and classes of a checkpoint, without its training state."""
    meta = {key: checkpoint['meta'].get(key, {}) for key in ('pimae', 'dataset_meta')}
    # The format has neither strides nor tensors that share their memory.
    tensors = {
        key: tensor.clone(memory_format=torch.contiguous_format)
        for key, tensor in checkpoint['state_dict'].items()
    }
    return save(tensors, {'format': 'pt', _KEY: json.dumps(_tag(meta))})


def read_safetensors(path: Path) -> dict:
    """The checkpoint that :func:`encode_safetensors` made the file from."""
    with safe_open(path, 'pt') as file:
        header = file.metadata() or {}
        if _KEY not in header:
            raise UserError(f'{path}: holds no pimae config, so `pimae export` did not write it')
        names = file.keys()
        weights = {name: file.get_tensor(name) for name in names}
    return dict(state_dict=weights, meta=json.loads(header[_KEY], object_hook=_untag))


def _tag(value: Any) -> Any:
    """Mark what JSON would change: tuples, which the hosts tell from lists, and numbers as keys."""
    if isinstance(value, tuple):
        return {'__tuple__': _tag(list(value))}
    if isinstance(value, list):
        return [_tag(item) for item in value]
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) for key in value):
        return {key: _tag(item) for key, item in value.items()}
    return {'__items__': [_tag(list(pair)) for pair in value.items()]}


def _untag(value: dict) -> Any:
    if '__tuple__' in value:
        return tuple(value['__tuple__'])
    return dict(value['__items__']) if '__items__' in value else value
