"""Checkpoints: mmengine's layout, holding only tensors and plain data, written atomically."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import hooks
from mmengine.fileio import LocalBackend, register_backend
from mmengine.runner import Runner
from torch import nn

from pimae import __version__
from pimae.errors import UserError
from pimae.io.atomic import write_bytes
from pimae.registry import HOOKS

FORMAT_VERSION = 1
FINAL = 'final.pth'


def read_checkpoint(path: str | Path) -> dict:
    """Load a checkpoint onto the CPU, running nothing from it. Weights are under ``state_dict``."""
    if not Path(path).is_file():
        raise UserError(f'{path}: no such checkpoint')
    try:
        checkpoint = torch.load(path, map_location='cpu', weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(f'{path}: not a checkpoint of tensors and plain data') from error
    except Exception as error:  # A damaged file can raise almost anything.
        raise UserError(f'{path}: truncated, damaged or not a checkpoint') from error
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get('state_dict'), Mapping):
        raise UserError(f"{path}: not an mmengine checkpoint, as it has no 'state_dict'")
    version = checkpoint.get('meta', {}).get('pimae', {}).get('format_version', FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UserError(
            f'{path}: format version {version}, but this pimae reads {FORMAT_VERSION}; upgrade it'
        )
    return checkpoint


def load_weights(model: nn.Module, checkpoint: dict, path: str | Path) -> None:
    """Load every tensor of ``model`` from a checkpoint read from ``path``, or refuse it."""
    stored, own = checkpoint['state_dict'], model.state_dict()
    faults = {
        'missing': [key for key in own if key not in stored],
        'not in the model': [key for key in stored if key not in own],
        'of another shape': [k for k in own if k in stored and stored[k].shape != own[k].shape],
    }
    found = [f'{len(keys)} {fault}, such as {keys[0]}' for fault, keys in faults.items() if keys]
    if found:
        raise UserError(f"{path}: its tensors do not fit the config's model: {'; '.join(found)}")
    model.load_state_dict(stored)


def latest_checkpoint(work_dir: str | Path) -> Path | None:
    """The newest checkpoint that a run can resume from.

    Found by name, since the ``last_checkpoint`` pointer breaks when a folder is moved.
    """
    names = (re.fullmatch(r'(?:epoch|iter)_(\d+)\.pth', p.name) for p in Path(work_dir).glob('*'))
    steps = {int(match[1]): match[0] for match in names if match}
    return Path(work_dir) / steps[max(steps)] if steps else None


@register_backend('pimae_atomic')
class _AtomicBackend(LocalBackend):
    def put(self, obj: bytes, filepath: str | Path) -> None:
        write_bytes(filepath, obj)


@HOOKS.register_module()
class CheckpointHook(hooks.CheckpointHook):
    """mmengine's hook, writing our format, and ``final.pth`` (weights alone) at the end."""

    def __init__(self, max_keep_ckpts: int = -1, **kwargs: Any):
        # The oldest is deleted before the next is written, so with one a kill could leave none.
        keep = 2 if max_keep_ckpts == 1 else max_keep_ckpts
        kwargs.setdefault('backend_args', dict(backend='pimae_atomic'))
        super().__init__(max_keep_ckpts=keep, **kwargs)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        meta, hub = checkpoint['meta'], checkpoint['message_hub']
        # Config text is code, and the logged scalars are objects; the logs hold both.
        del meta['cfg']
        info = {key: value for key, value in hub['runtime_info'].items() if key != 'cfg'}
        meta['pimae'] = dict(
            format_version=FORMAT_VERSION, version=__version__, config=runner.cfg.to_dict()
        )
        checkpoint['meta'] = _plain(meta)
        checkpoint['message_hub'] = dict(
            log_scalars={}, runtime_info=_plain(info), resumed_keys=dict.fromkeys(info, True)
        )

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint.get('meta', {}).pop('config', None)  # `Runner.resume` would execute it.

    def after_train(self, runner: Runner) -> None:
        super().after_train(runner)
        runner.save_checkpoint(
            runner.work_dir,
            FINAL,
            save_optimizer=False,
            save_param_scheduler=False,
            meta=dict(epoch=runner.epoch, iter=runner.iter),
            backend_args=self.backend_args,
        )


def _plain(value: Any) -> Any:
    """``value`` in the types that safe loading accepts; any other object becomes its text."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value if type(value) in (type(None), bool, int, float, str) else str(value)
