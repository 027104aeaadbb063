"""``pimae demo``: pre-train a small model on generated rooms, and report what it learned."""

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from pimae import apis
from pimae.demo.report import write_report
from pimae.engine.checkpoints import FINAL
from pimae.prepare.rooms import prepare_rooms


class _ProgressBar(Hook):
    def before_train(self, runner: Runner) -> None:
        self.bar = tqdm(
            desc='Pre-training', total=runner.max_iters, initial=runner.iter, unit='step'
        )

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bar.close()


def run_demo(out: Path, frames: int = 400, epochs: int | None = None) -> None:
    """Write ``final.pth`` and ``report.html`` into ``out``, continuing an earlier demo there."""
    prepare_rooms(out / 'rooms', frames, seed=0)
    options = {'log_level': 'ERROR', 'default_hooks.pictures.frames': 0}  # The report has them.
    cfg = apis.load_config('pimae/pretrain_demo', options)
    runner = apis.build_trainer(cfg, data=out / 'rooms', work_dir=out, epochs=epochs, resume=True)
    runner.register_hook(_ProgressBar())
    apis.run_trainer(runner)
    for row in write_report(runner, out / 'report.html'):
        print('{:16}{:>9}{:>28}{:>28}'.format(*row))
    print(f'Wrote {out / FINAL} and {out / "report.html"}')
