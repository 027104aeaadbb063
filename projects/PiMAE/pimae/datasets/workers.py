"""Data loader workers."""

import random

import numpy as np
import torch

from pimae.registry import FUNCTIONS


@FUNCTIONS.register_module()
def seed_worker(worker_id: int) -> None:
    """Follow torch's seed for this worker and epoch; mmengine's seed is the same every epoch."""
    seed = torch.initial_seed() % 2**32
    np.random.seed(seed)
    random.seed(seed)
