"""The few-shot classifier at the paper's size, and episodes on a test split of CIFAR-FS's size."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper

from pimae import apis
from pimae.bench.measure import Row, measure
from pimae.evaluation.episodes import Episodes
from pimae.registry import MODELS


def run() -> Iterator[Row]:
    cfg, device = apis.load_config('pimae/fewshot_cifar_fs'), get_device()
    size = 16 if device == 'cpu' else cfg.total_batch_size
    torch.manual_seed(0)
    model = MODELS.build(cfg.model).to(device)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    images = torch.randint(256, (size, 32, 32, 3), dtype=torch.uint8)
    batch = dict(images=images, labels=torch.randint(64, (size,)))

    step = measure(lambda: model.train_step(batch, optimiser), repeats=3)
    yield Row(f'fewshot/training, per image of {size}', step.seconds / size, step.peak_mb)
    model.eval()
    test = measure(torch.no_grad()(lambda: model.test_step(batch)), repeats=3)
    yield Row(f'fewshot/features, per image of {size}', test.seconds / size, test.peak_mb)

    labels = np.repeat(np.arange(20), 600)
    features = torch.randn(len(labels), model.backbone.width)
    for shots in (1, 5):
        solve = partial(Episodes(shots=shots).solve, features, labels)
        yield Row(f'fewshot/600 episodes, 5-way {shots}-shot', *measure(solve, repeats=3))
