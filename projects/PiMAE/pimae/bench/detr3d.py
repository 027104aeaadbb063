"""3DETR at the paper's size, on generated rooms: a training step and a prediction, per scene."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DATASETS, MODELS, DefaultScope

from pimae import config_path
from pimae.bench.measure import Row, measure
from pimae.prepare.rooms import prepare_rooms


def _batch(cfg: Config, scenes: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        prepare_rooms(Path(folder, 'rooms'), scenes, seed=0)
        # Lazily, as mmdet3d otherwise prints a table of classes among the results.
        cfg.train_dataloader.dataset.update(data_root=f'{folder}/rooms', lazy_init=True)
        dataset = DATASETS.build(cfg.train_dataloader.dataset)
        dataset.full_init()
        return pseudo_collate([dataset[index] for index in range(scenes)])


def run() -> Iterator[Row]:
    cfg = Config.fromfile(config_path('pimae/3detr_sunrgbd'))
    device = get_device()
    scenes = 2 if device == 'cpu' else cfg.total_batch_size
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        batch = _batch(cfg, scenes)
        model = MODELS.build(cfg.model).to(device)
        optimiser = build_optim_wrapper(model, cfg.optim_wrapper)

    step = measure(lambda: model.train_step(batch, optimiser), repeats=3)
    yield Row(
        f'3DETR training, per scene of a batch of {scenes}', step.seconds / scenes, step.peak_mb
    )
    model.eval()
    test = measure(torch.no_grad()(lambda: model.test_step(batch)), repeats=3)
    yield Row(
        f'3DETR prediction, per scene of a batch of {scenes}', test.seconds / scenes, test.peak_mb
    )
