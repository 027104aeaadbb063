"""The command line's options, applied to a config."""

import logging
from collections.abc import Iterator
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from pimae.errors import UserError, muted

_STEP_KEYS = ('begin', 'end', 'T_max', 'step_size')


def _dataset(cfg: Config, split: str) -> dict | None:
    """The innermost data set config of a split, under any wrapper such as ``RepeatDataset``."""
    node = cfg.get(f'{split}_dataloader')
    while node is not None and 'dataset' in node:
        node = node['dataset']
    return node


def datasets(cfg: Config) -> Iterator[dict]:
    """The data set config of each split."""
    return filter(None, (_dataset(cfg, split) for split in ('train', 'val', 'test')))


def use_data(cfg: Config, data_root: str | Path) -> None:
    """Read every split from ``data_root``."""
    if not Path(data_root).is_dir():
        raise UserError(f'{data_root}: no such folder. `pimae prepare` makes a data set')
    for dataset in datasets(cfg):
        dataset['data_root'] = str(data_root)


def count_frames(cfg: Config, split: str) -> int:
    """The length of a split, without loading its frames."""
    dataset = dict(_dataset(cfg, split) or {})
    if 'pipeline' in dataset:
        dataset['serialize_data'] = False  # mmengine cannot serialise an empty list
    with DefaultScope.overwrite_default_scope(cfg.get('default_scope')), muted(logging.INFO):
        return len(DATASETS.build(dataset))


def require_frames(cfg: Config, split: str) -> int:
    """The length of a split that must not be empty."""
    if not (frames := count_frames(cfg, split)):
        dataset = _dataset(cfg, split) or {}
        path = Path(dataset.get('data_root', ''), dataset.get('ann_file', ''))
        raise UserError(f'{path}: has no frames that this config can {split} on')
    return frames


def use_epochs(cfg: Config, epochs: int) -> None:
    """Train for ``epochs``, stretching every schedule that counts in epochs."""
    if not cfg.train_cfg.get('max_epochs'):
        raise UserError('--epochs: this config counts in iterations; set train_cfg.max_iters')
    stretch = epochs / cfg.train_cfg.max_epochs
    cfg.train_cfg.max_epochs = epochs
    if 'val_begin' in cfg.train_cfg:
        cfg.train_cfg.val_begin = round(cfg.train_cfg.val_begin * stretch)
    schedulers = cfg.get('param_scheduler') or []
    kept = []
    for scheduler in schedulers if isinstance(schedulers, list) else [schedulers]:
        if scheduler.get('by_epoch', True):
            for key in scheduler.keys() & _STEP_KEYS:
                least = 0 if key in ('begin', 'end') else 1
                scheduler[key] = max(round(scheduler[key] * stretch), least)
            if 'milestones' in scheduler:
                scheduler['milestones'] = [max(round(x * stretch), 1) for x in scheduler.milestones]
        # A stage of a much shorter run can shrink to nothing.
        if scheduler.get('begin', 0) < scheduler.get('end', float('inf')):
            kept.append(scheduler)
    cfg.param_scheduler = kept or None


def use_batch_size(cfg: Config, total: int | None, processes: int) -> None:
    """Split ``total``, or else the config's ``total_batch_size``, over the processes."""
    total = total or cfg.get('total_batch_size')
    if total is None:
        return
    if total % processes:
        raise UserError(
            f'a total batch of {total} does not divide among {processes} processes; '
            'give another --batch-size'
        )
    cfg.total_batch_size = total
    cfg.train_dataloader.batch_size = total // processes


def use_amp(cfg: Config) -> None:
    """Train in bfloat16 on any device."""
    if cfg.optim_wrapper.get('type', 'OptimWrapper') in ('OptimWrapper', 'pimae.OptimWrapper'):
        cfg.optim_wrapper.update(type='pimae.OptimWrapper', precision='bfloat16')
