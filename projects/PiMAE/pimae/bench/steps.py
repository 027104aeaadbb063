"""Any task's training step and inference, built from its config and set beside its floor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from pimae import apis
from pimae.bench.floor import Floor
from pimae.bench.measure import Measurement, Row, measure, now, watch_memory
from pimae.bench.sources import make_set
from pimae.bench.suites import Case

_GPU_STEPS = 100


class _Clock(Hook):
    """Notes when each step ends, so that everything between two steps counts."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def after_train_iter(self, runner: Runner, **step: Any) -> None:
        if runner.iter + 1 in (_warm_steps(runner.max_iters), runner.max_iters):
            self.ends.append(now())  # Only twice, as this waits for the GPU.


def _warm_steps(total: int) -> int:
    return total // 3


def time_steps(case: Case) -> Iterator[Row]:
    """Training at the case's batch, then inference at that batch and on one sample."""
    batch, steps = (case.batch, case.steps) if get_device() == 'cpu' else (None, _GPU_STEPS)
    with _trainer(case, batch, steps) as runner:
        floor = Floor()
        yield _training(case, runner, floor)
        for size in sorted({1, runner.train_dataloader.batch_sampler.batch_size}):
            yield _inference(case, runner, floor, size)


def time_training(case: Case, batch: int, steps: int) -> Iterator[Row]:
    """Training alone, at another batch."""
    with _trainer(case, batch, steps) as runner:
        yield _training(case, runner, Floor())


@contextmanager
def _trainer(case: Case, batch: int | None, steps: int) -> Iterator[Runner]:
    """The Runner of ``pimae train``, going round a few frames and keeping no checkpoint."""
    cfg = apis.load_config(case.config, dict(case.options, log_level='ERROR'))
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=steps)
    cfg.train_dataloader.update(sampler=dict(type='InfiniteSampler'), batch_sampler=None)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = cfg.param_scheduler = None
    cfg.default_hooks.checkpoint = dict(type='mmengine.EmptyCacheHook', after_epoch=False)
    if 'compile' in cfg.default_hooks:
        cfg.default_hooks.compile.min_steps = 0
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        if get_device() == 'cpu':  # Workers would take the same cores.
            loader.update(num_workers=0, persistent_workers=False)
    with TemporaryDirectory() as folder:
        data = make_set(case.data, Path(folder))
        yield apis.build_trainer(cfg, data=data, work_dir=Path(folder, 'run'), batch_size=batch)


def _training(case: Case, runner: Runner, floor: Floor) -> Row:
    clock, size = _Clock(), runner.train_dataloader.batch_sampler.batch_size
    runner.register_hook(clock, 'LOWEST')
    with watch_memory() as growth:
        runner.train()
        peak_mb = growth()
    seconds = (clock.ends[1] - clock.ends[0]) / (runner.max_iters - _warm_steps(runner.max_iters))

    # A new model, as a hook may have compiled the Runner's.
    model = runner.build_model(runner.cfg.model).to(get_device()).train()
    batch = model.data_preprocessor(_batch(runner.train_dataloader, size), True)
    least = floor.seconds(
        lambda: model.parse_losses(model._run_forward(batch, 'loss'))[0].backward()
    )
    return Measurement(seconds, peak_mb).row(_name(case, 'training', size), size, ('floor', least))


def _inference(case: Case, runner: Runner, floor: Floor, size: int) -> Row:
    batch = _batch(runner.build_dataloader(runner.cfg.test_dataloader), size)
    step = torch.no_grad()(partial(runner.model.eval().test_step, batch))
    measurement = measure(step)
    runner.model.requires_grad_(False)  # The counter would trip on a view of a parameter.
    least = floor.seconds(step)
    runner.model.requires_grad_()
    return measurement.row(_name(case, 'inference', size), size, ('floor', least))


def _name(case: Case, work: str, size: int) -> str:
    return f'{case.suite}/{Path(case.config).name} {work}, a sample of {size}'


def _batch(loader: DataLoader, size: int) -> Any:
    dataset: Any = loader.dataset
    indices = [index % len(dataset) for index in range(size)]
    return next(iter(DataLoader(dataset, batch_sampler=[indices], collate_fn=loader.collate_fn)))
