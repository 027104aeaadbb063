"""Checkpoints: mmengine's layout, holding only tensors and plain data, written atomically."""

import os
import pickle
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from mmengine import hooks
from mmengine.dist import master_only
from mmengine.fileio import LocalBackend, register_backend
from mmengine.runner import Runner
from torch import Tensor, nn

from pimae import __version__
from pimae.engine.portable import read_safetensors
from pimae.engine.released import convert_released
from pimae.errors import UserError
from pimae.io.atomic import LEFTOVERS, write_bytes
from pimae.io.weights import find_weights
from pimae.registry import HOOKS

FORMAT_VERSION = 1
FINAL = 'final.pth'


def read_checkpoint(path: str | Path) -> dict:
    """Load a checkpoint onto the CPU, running nothing from it. Weights are under ``state_dict``.

    Args:
        path: One of our checkpoints, one of the released PiMAE or 3DETR code, an exported
            ``.safetensors`` file, or a folder or Hugging Face repository that holds such a file.
    """
    checkpoint = _read_file(find_weights(path))
    if isinstance(checkpoint, dict) and 'state_dict' not in checkpoint:
        checkpoint = convert_released(checkpoint, path)
        if checkpoint is not None:
            checkpoint['meta']['pimae'].update(format_version=FORMAT_VERSION, version=__version__)
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get('state_dict'), Mapping):
        raise UserError(
            f"{path}: not an mmengine checkpoint, as it has no 'state_dict', nor one of the "
            'released PiMAE or 3DETR code'
        )
    meta = checkpoint.get('meta', {})
    if not isinstance(meta, dict) or not isinstance(meta.get('pimae', {}), dict):
        raise UserError(f"{path}: its 'meta' is damaged")
    version = meta.get('pimae', {}).get('format_version', FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UserError(
            f'{path}: format version {version}, but this pimae reads {FORMAT_VERSION}; upgrade it'
        )
    return checkpoint


def _read_file(path: Path) -> object:
    try:
        if path.suffix == '.safetensors':
            return read_safetensors(path)
        with torch.serialization.safe_globals([Namespace]):  # 3DETR stores its options as one.
            return torch.load(path, map_location='cpu', weights_only=True)
    except (UserError, PermissionError):
        raise
    except pickle.UnpicklingError as error:
        raise UserError(f'{path}: not a checkpoint of tensors and plain data') from error
    except Exception as error:  # A damaged file can raise almost anything.
        raise UserError(f'{path}: truncated, damaged or not a checkpoint') from error


def load_weights(model: nn.Module, checkpoint: dict, path: str | Path) -> None:
    """Load every tensor of ``model`` from a checkpoint read from ``path``, or refuse it."""
    if fault := misfit(checkpoint['state_dict'], model.state_dict()):
        raise UserError(f"{path}: its tensors do not fit the config's model: {fault}")
    model.load_state_dict(checkpoint['state_dict'])


def misfit(stored: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> str:
    """Why ``stored`` cannot be loaded in place of ``wanted``, starting with a key; or ``''``."""
    faults = [f'{key} is missing' for key in wanted if key not in stored]
    for key, value in stored.items():
        if key not in wanted:
            faults.append(f'{key} has no place in the model')
        elif value.shape != wanted[key].shape:
            faults.append(f'{key} has shape {tuple(value.shape)}, not {tuple(wanted[key].shape)}')
    more = f' (and {len(faults) - 1} more)' if len(faults) > 1 else ''
    return faults[0] + more if faults else ''


def resumable_checkpoints(work_dir: str | Path) -> list[Path]:
    """A run's periodic checkpoints, oldest first.

    Found by name, since the ``last_checkpoint`` pointer breaks when a folder is moved.
    """
    names = (re.fullmatch(r'(?:epoch|iter)_(\d+)\.pth', p.name) for p in Path(work_dir).glob('*'))
    steps = sorted((int(match[1]), match[0]) for match in names if match)
    return [Path(work_dir) / name for _, name in steps]


@contextmanager
def claim(work_dir: Path) -> Iterator[None]:
    """Keep other runs out of ``work_dir``, and clear away what a killed write left there."""
    try:
        held = FileLock(work_dir / '.lock', timeout=0).acquire()
    except Timeout:
        raise UserError(f'{work_dir}: another run is training there') from None
    with held:
        for leftover in work_dir.glob(LEFTOVERS):
            leftover.unlink()
        yield


@register_backend('pimae_atomic')
class _AtomicBackend(LocalBackend):
    def put(self, obj: bytes, filepath: str | Path) -> None:
        try:
            write_bytes(filepath, obj)
        except OSError as error:
            raise UserError(
                f'{filepath}: not written ({error.strerror}). Earlier checkpoints are intact'
            ) from error


@HOOKS.register_module()
class CheckpointHook(hooks.CheckpointHook):
    """mmengine's hook, writing our format, and ``final.pth`` (weights alone) at the end."""

    def __init__(self, **kwargs: Any):
        super().__init__(**{'backend_args': dict(backend='pimae_atomic'), **kwargs})

    @master_only
    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        """Unlike mmengine's, this deletes nothing until the new file and its pointer are whole."""
        name = self.filename_tmpl.format(step)
        self.last_ckpt = self.file_backend.join_path(self.out_dir, name)
        self._save(runner, self.out_dir, name, meta, self.save_optimizer)
        write_bytes(Path(runner.work_dir) / 'last_checkpoint', os.fsencode(self.last_ckpt))
        if self.max_keep_ckpts > 0:
            stored = resumable_checkpoints(self.out_dir)
            earlier = list(takewhile(lambda path: path.name != name, stored))
            for old in earlier[: max(len(earlier) + 1 - self.max_keep_ckpts, 0)]:
                old.unlink()

    def _save(self, runner: Runner, folder: str, name: str, meta: dict, resumable: bool) -> None:
        runner.save_checkpoint(
            folder,
            name,
            save_optimizer=resumable,
            save_param_scheduler=resumable and runner.param_schedulers is not None,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
        )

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
        self._save(
            runner, runner.work_dir, FINAL, dict(epoch=runner.epoch, iter=runner.iter), False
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
