"""From a spec to the trainings that it needs."""

import copy
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mmengine.config import Config
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS, DefaultScope

from pimae import apis
from pimae.engine import recipe
from pimae.engine.checkpoints import FINAL
from pimae.engine.classes import use_classes
from pimae.engine.transfer import use_pretrained
from pimae.errors import UserError
from pimae.io.weights import find_weights
from pimae.study.spec import Spec, Training


@dataclass(frozen=True, eq=False)
class Job:
    """One training. Its folder's name ends in a digest of all that decides its result.

    Attributes:
        weights: What it starts from: a file, another job's result, or nothing.
        scored: Test it afterwards.
    """

    folder: Path
    cfg: Config
    weights: 'Job | Path | None' = None
    scored: bool = False

    @property
    def result(self) -> Path:
        """The file that exists once the job is finished."""
        return self.folder / ('metrics.json' if self.scored else FINAL)


class Cell(NamedTuple):
    """A place in the grid."""

    variant: str
    fraction: float
    seed: int


def label_subset(frames: int, fraction: float, seed: int) -> list[int]:
    """The frames that keep their labels. For one seed, each subset holds every smaller one."""
    # NumPy promises that this generator's stream never changes.
    order = np.random.RandomState(seed).permutation(frames)
    return sorted(order[: max(round(fraction * frames), 1)].tolist())


def plan(spec: Spec, data: str | Path | None, work_dir: Path) -> dict[Cell, Job]:
    """Each cell's job. Configs and data sets are opened here, so that a mistake costs no time."""
    pretrainings: dict[str, Job] = {}
    jobs = {}
    for name, variant in spec.variants.items():
        cfg, frames, identity = _configure(variant, data)
        recipe.require_frames(cfg, 'test')
        if min(spec.fractions) < 1:
            _require_subsets(cfg)
        if variant.pretrain or variant.pretrained:
            use_pretrained(copy.deepcopy(cfg), f'variant {name}')
        weights: Job | Path | None = None
        origin = None
        if variant.pretrained:
            weights = find_weights(variant.pretrained)
            origin = _digest(weights.read_bytes())
        if variant.pretrain:
            pre_cfg, _, pre_identity = _configure(variant.pretrain, data)
        for seed in spec.seeds:
            if variant.pretrain:
                pre_seed = seed if variant.pretrain.seed is None else variant.pretrain.seed
                origin = _digest([pre_identity, pre_seed])
                folder = work_dir / 'pretraining' / f'seed{pre_seed}-{origin}'
                weights = pretrainings.setdefault(origin, Job(folder, _seeded(pre_cfg, pre_seed)))
            for fraction in spec.fractions:
                run, subset = _seeded(cfg, seed), None
                if fraction < 1:
                    subset = label_subset(frames, fraction, seed)
                    # An epoch of the full length leaves the whole schedule as it is.
                    subset = np.resize(subset, frames).tolist() if spec.same_steps else subset
                    next(recipe.datasets(run))['indices'] = subset
                digest = _digest([identity, origin, seed, subset])
                folder = work_dir / 'runs' / name / f'{fraction:g}-seed{seed}-{digest}'
                jobs[Cell(name, fraction, seed)] = Job(folder, run, weights, scored=True)
    return jobs


def _configure(training: Training, data: str | Path | None) -> tuple[Config, int, str]:
    """A training's config, its number of frames, and a digest that ignores where its data lies."""
    cfg = apis.load_config(training.config, training.options)
    if data := training.data or data:
        recipe.use_data(cfg, data)
    if training.epochs:
        recipe.use_epochs(cfg, training.epochs)
    frames = recipe.require_frames(cfg, 'train')
    use_classes(cfg)
    portable = copy.deepcopy(cfg)
    for dataset in recipe.datasets(portable):
        root = Path(dataset.get('data_root', ''))
        listing = root / dataset.get('ann_file', '')
        dataset['data_root'] = (
            _digest(listing.read_bytes()) if listing.is_file() else root.resolve()
        )
    return cfg, frames, _digest([portable.to_dict(), frames])


def _require_subsets(cfg: Config) -> None:
    dataset = next(recipe.datasets(cfg))
    with DefaultScope.overwrite_default_scope(cfg.get('default_scope')):
        kind = DATASETS.get(dataset['type'])
    if not issubclass(kind, BaseDataset) or dataset.get('indices') is not None:
        raise UserError(
            f'{cfg.filename}: fractions below 1 need a detection data set without indices'
        )


def _seeded(cfg: Config, seed: int) -> Config:
    cfg = copy.deepcopy(cfg)
    cfg.merge_from_dict({'randomness.seed': seed})
    return cfg


def _digest(value: bytes | list) -> str:
    if not isinstance(value, bytes):
        value = json.dumps(value, sort_keys=True, default=str).encode()
    return hashlib.sha256(value).hexdigest()[:10]
