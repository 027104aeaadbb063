"""Building from a checkpoint's config, which may be a stranger's.

Being registered is not enough to be built: some of the hosts' types evaluate text, run config files
or download in their constructors. So a type is ours, or one of the hosts' that is listed here.
"""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.registry import MODELS, DefaultScope

from pimae.engine.checkpoints import load_weights
from pimae.errors import UserError

_SCOPES = ('mmdet', 'mmdet3d', 'mmengine', 'pimae')
_TYPE = re.compile(rf'(?:({"|".join(_SCOPES)})\.)?(\w+)')
_HOST_TYPES = {
    *('BN', 'BN1d', 'BN2d', 'GN', 'LN', 'Conv1d', 'Conv2d', 'Dropout', 'GELU', 'ReLU'),
    *('BaseTransformerLayer', 'ConvBNPositionalEncoding', 'FFN', 'GroupFree3DMHA'),
    *('GroupFree3DNet', 'GroupFree3DHead', 'GroupFree3DBBoxCoder', 'PointNet2SASSG'),
    *('VoteNet', 'VoteHead', 'PartialBinBasedBBoxCoder', 'PointSAModule'),
    *('DETR', 'DETRHead', 'ChannelMapper', 'ResNet', 'HungarianAssigner'),
    *('BBoxL1Cost', 'ClassificationCost', 'IoUCost'),
    *('ChamferDistance', 'CrossEntropyLoss', 'FocalLoss', 'GIoULoss', 'L1Loss', 'SmoothL1Loss'),
    *('Det3DDataPreprocessor', 'DetDataPreprocessor'),
    *('Resize', 'Pad', 'PackDetInputs', 'Pack3DDetInputs', 'NormalizePointsColor'),
}
_INITIAL_WEIGHTS = ('init_cfg', 'pretrained')


def build_model(checkpoint: dict, source: str | Path) -> tuple[ConfigDict, BaseModel]:
    """The config of a checkpoint read from ``source``, and its model in evaluation mode."""
    stored = checkpoint.get('meta', {}).get('pimae', {}).get('config')
    if not isinstance(stored, Mapping) or not isinstance(stored.get('model'), Mapping):
        raise UserError(
            f'{source}: holds no config as plain data. `pimae train` writes one, and '
            '`pimae import` adds one to a checkpoint of the released code'
        )
    with building(stored.get('default_scope'), source), torch.random.fork_rng(devices=[]):
        config = ConfigDict(stored)
        model = MODELS.build(vetted(config.model))
    load_weights(model, checkpoint, source)
    return config, model.eval()


def vetted(node: Any) -> Any:
    """A copy of part of a config without its initial weights, or ``UserError`` for a type in it."""
    if isinstance(node, list | tuple):
        return type(node)(map(vetted, node))
    if not isinstance(node, Mapping):
        return node
    _check_scope(node.get('_scope_'))
    if 'type' in node:
        match = _TYPE.fullmatch(node['type']) if isinstance(node['type'], str) else None
        if not match or not (match[1] == 'pimae' or match[2] in _HOST_TYPES):
            raise UserError(
                f'its config names the type {node["type"]!r:.80}, which is not built from a '
                "checkpoint. Register your own in pimae.registry, and name it 'pimae.X'"
            )
    copy = ConfigDict({k: vetted(v) for k, v in node.items() if k not in _INITIAL_WEIGHTS})
    if copy.get('type') == 'pimae.HubImageGrid':  # It would fetch what the name points to.
        copy['name'] = None
    return copy


@contextmanager
def building(scope: Any, source: str | Path) -> Iterator[None]:
    """Within this, registries import nothing that they are asked for, and faults name the file."""
    try:
        _check_scope(scope)
        with (
            patch('mmengine.registry.registry.get_object_from_string', return_value=None),
            DefaultScope.overwrite_default_scope(scope or 'mmdet3d'),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings('ignore', 'Unnecessary conv bias')  # of the host's PointNet++
            yield
    except UserError as error:
        raise UserError(f'{source}: {error}') from error
    except Exception as error:  # Constructors meet a wrong argument with almost anything.
        cause = f'{type(error).__name__}: {str(error).partition(". Please check")[0]:.300}'
        raise UserError(f'{source}: its config cannot be built ({cause})') from error


def _check_scope(scope: Any) -> None:
    if scope is not None and scope not in _SCOPES:  # mmengine would import `<scope>.registry`
        raise UserError(f'its config names the scope {scope!r:.80}, not one of {_SCOPES}')
