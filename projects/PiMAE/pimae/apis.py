"""Training and testing from Python. The commands and ``tools/`` call the same functions."""

import copy
import json
import uuid
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import all_gather_object, is_main_process
from mmengine.runner import Runner

from pimae import config_path
from pimae.engine import recipe
from pimae.engine.checkpoints import (
    FINAL,
    claim,
    load_weights,
    read_checkpoint,
    resumable_checkpoints,
)
from pimae.engine.classes import use_classes
from pimae.engine.distributed import use_launcher
from pimae.engine.hooks import bare_model
from pimae.engine.transfer import use_pretrained
from pimae.errors import UserError
from pimae.io.atomic import write_bytes


def load_config(config: str | Path, options: dict[str, Any] | None = None) -> Config:
    """Read a config file, or a shipped config by name, and apply dotted ``options`` to it."""
    path = str(config) if Path(config).is_file() else config_path(str(config))
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(options or {})
    except Exception as error:  # A config is a program of the user's.
        raise UserError(f'{path}: {type(error).__name__}: {error}') from error
    return cfg


def build_trainer(
    cfg: Config,
    *,
    data: str | Path | None = None,
    pretrained: str | None = None,
    work_dir: str | Path | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    resume: bool | str = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str = 'none',
) -> Runner:
    """A Runner for ``run_trainer``. The arguments are the options of ``pimae train``."""
    cfg, processes = _place(cfg, data, work_dir, launcher)
    planned = {
        'total batch': cfg.get('total_batch_size') or cfg.train_dataloader.get('batch_size'),
        'epochs': cfg.train_cfg.get('max_epochs'),
    }
    recipe.use_batch_size(cfg, batch_size, processes)
    if epochs is not None:
        recipe.use_epochs(cfg, epochs)
    if seed is not None:
        cfg.merge_from_dict({'randomness.seed': seed})
    if amp:
        recipe.use_amp(cfg)
    if auto_scale_lr:
        if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
            raise UserError('--auto-scale-lr: the config has no auto_scale_lr.base_batch_size')
        cfg.auto_scale_lr.enable = True
    recipe.require_frames(cfg, 'train')
    use_classes(cfg)
    use_pretrained(cfg, pretrained)
    skip_validation = cfg.get('val_cfg') is not None and not recipe.count_frames(cfg, 'val')
    if skip_validation:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    resume = resume or (cfg.get('resume') and (cfg.get('load_from') or True))
    # Rank 0 decides, so a machine that cannot see the folder fails rather than starting afresh.
    resume_from = all_gather_object(_find_resume_point(Path(cfg.work_dir), resume))[0]
    cfg.resume = resume_from is not None
    if resume_from is not None:
        cfg.load_from = str(resume_from)
        checkpoint = read_checkpoint(resume_from)

    runner = _build_runner(cfg)
    if resume_from is not None:
        _check_resumable(runner, checkpoint, resume_from)
    elif resume:
        runner.logger.info(f'Nothing to resume in {cfg.work_dir}: starting afresh')
    if skip_validation:
        runner.logger.info('The validation split is empty: skipping validation')
    _log_recipe(runner, planned)
    return runner


def train(cfg: Config, **options: Any) -> Path:
    """Train with the options of ``build_trainer``, and return the path of ``final.pth``."""
    return run_trainer(build_trainer(cfg, **options))


def run_trainer(runner: Runner) -> Path:
    """Train a Runner of ``build_trainer``'s, alone in its folder, and return ``final.pth``."""
    with claim(Path(runner.work_dir)) if runner.rank == 0 else nullcontext():
        runner.train()
    final = Path(runner.work_dir) / FINAL
    runner.logger.info(f'Wrote {final}')
    return final


def test(
    cfg: Config,
    checkpoint: str | Path,
    *,
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    launcher: str = 'none',
) -> dict[str, float]:
    """Score a checkpoint on the test split, and write the scores to ``metrics.json``."""
    stored = read_checkpoint(checkpoint)
    cfg, _ = _place(cfg, data, work_dir, launcher)
    cfg.load_from, cfg.resume = None, False
    use_classes(cfg, stored.get('meta', {}).get('dataset_meta', {}).get('classes'))
    recipe.require_frames(cfg, 'test')
    runner = _build_runner(cfg)
    load_weights(bare_model(runner), stored, checkpoint)
    metrics = runner.test()
    if is_main_process():
        text = json.dumps(metrics, indent=2, default=float)
        write_bytes(Path(runner.work_dir) / 'metrics.json', f'{text}\n'.encode())
    return metrics


def _place(
    cfg: Config, data: str | Path | None, work_dir: str | Path | None, launcher: str
) -> tuple[Config, int]:
    """A copy of ``cfg`` that knows its data, folder and processes, and how many of those."""
    cfg = copy.deepcopy(cfg)
    if data is not None:
        recipe.use_data(cfg, data)
    file = Path(cfg.filename or 'run')
    # ObitoNet's configs have short names, and its `demo` must not land in that of `pimae demo`.
    prefix = 'obitonet_' if file.parent.name == 'obitonet' else ''
    default_dir = Path('work_dirs', prefix + file.stem)
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or default_dir)
    # mmengine shares these by name, so a second run in one process would use the first one's.
    cfg.setdefault('experiment_name', f'{default_dir.name}_{uuid.uuid4().hex[:6]}')
    cfg.merge_from_dict({'visualizer.name': cfg.experiment_name})
    checkpoint_hook = cfg.setdefault('default_hooks', {}).setdefault('checkpoint', {'interval': 1})
    if checkpoint_hook.get('type', 'CheckpointHook') == 'CheckpointHook':
        checkpoint_hook['type'] = 'pimae.CheckpointHook'
    return cfg, use_launcher(cfg, launcher)


def _build_runner(cfg: Config) -> Runner:
    # The Runner prints its config seven times, and formatting that would take seconds. mmengine's
    # public switch has no effect on text-style configs.
    object.__setattr__(cfg, '_format_python_code', False)
    try:
        return Runner.from_cfg(cfg)
    except (KeyError, TypeError) as error:  # an unregistered type, or an unknown argument
        raise UserError(f'{cfg.filename}: cannot be built: {error}') from error


def _find_resume_point(work_dir: Path, resume: bool | str) -> Path | None:
    stored = resumable_checkpoints(work_dir)
    if isinstance(resume, str):
        if stored and Path(resume).resolve() != stored[-1].resolve():
            raise UserError(
                f'{work_dir}: resuming from {resume} would overwrite the run that reached '
                f'{stored[-1].name}. Change --work-dir'
            )
        return Path(resume)
    if resume and stored:
        return stored[-1]
    if stored:
        raise UserError(f'{work_dir}: holds a run. Continue it with --resume, or change --work-dir')
    if (work_dir / FINAL).exists():
        raise UserError(f'{work_dir}: holds a finished run that cannot resume. Change --work-dir')
    return None


def _check_resumable(runner: Runner, checkpoint: dict, path: Path) -> None:
    if 'optimizer' not in checkpoint:
        raise UserError(f'{path}: holds only weights. Resume from an epoch_N.pth')
    load_weights(bare_model(runner), checkpoint, path)
    epoch, step = checkpoint['meta']['epoch'], checkpoint['meta']['iter']
    if runner.cfg.train_cfg.get('max_epochs') and step != epoch * len(runner.train_dataloader):
        raise UserError(
            f'{path}: was trained with {step / max(epoch, 1):g} steps an epoch, not '
            f'{len(runner.train_dataloader)}. Resume with the same data and batch size'
        )


def _log_recipe(runner: Runner, planned: dict[str, int | None]) -> None:
    loader = runner.train_dataloader
    total = min(loader.batch_sampler.batch_size, len(loader.sampler)) * runner.world_size
    rate = runner.cfg.optim_wrapper.get('optimizer', {}).get('lr')
    runner.logger.info(
        f'{len(loader.dataset)} frames, a total batch of {total} in {runner.world_size} '
        f'process(es), learning rate {rate}'
    )
    actual = {'total batch': total, 'epochs': runner.cfg.train_cfg.get('max_epochs')}
    for name, value in planned.items():
        if value not in (None, actual[name]):
            runner.logger.warning(
                f"Departing from the config's {name}: {actual[name]}, not {value}"
            )
