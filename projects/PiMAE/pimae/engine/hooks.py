"""Hooks that keep a step free of host synchronisation, fast and repeatable."""

import math
import random
from typing import Any

import numpy as np
import torch
from mmengine import hooks
from mmengine.dist import all_gather_object
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import Tensor, nn

from pimae import ops
from pimae.errors import UserError
from pimae.registry import HOOKS

_MAX_SKIPS_IN_A_ROW = 20


def bare_model(runner: Runner) -> nn.Module:
    """The runner's model without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@HOOKS.register_module()
class RuntimeInfoHook(hooks.RuntimeInfoHook):
    """Reads the losses from the device only when they are logged, and reports skipped updates."""

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, hooks.LoggerHook)]
        self._interval = min(intervals, default=50)
        self._unread: list[tuple[dict[str, Tensor], list]] = []
        self._skips_in_a_row = 0

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        values = {name: value.detach() for name, value in outputs.items()}
        if (norm := getattr(runner.optim_wrapper, 'grad_norm', None)) is not None:
            values['grad_norm'] = norm
        self._unread.append((values, _sample_names(data_batch)))
        epoch_ends = self.end_of_epoch(runner.train_dataloader, batch_idx)
        if epoch_ends or self.every_n_inner_iters(batch_idx, self._interval):
            self._read(runner)

    def _read(self, runner: Runner) -> None:
        steps, self._unread = self._unread, []
        numbers = iter(torch.stack([x for values, _ in steps for x in values.values()]).tolist())
        for step, (names, samples) in enumerate(steps, start=runner.iter + 2 - len(steps)):
            values = {name: next(numbers) for name in names}
            if math.isfinite(values.get('grad_norm', 0)):
                self._skips_in_a_row = 0
                runner.message_hub.update_scalars({f'train/{k}': v for k, v in values.items()})
            else:
                self._report_skip(runner, step, values['loss'], samples)

    def _report_skip(self, runner: Runner, step: int, loss: float, samples: list) -> None:
        # The norm is the same on every rank, so all of them get here together.
        ranks = all_gather_object((loss, samples))
        culprits = [names for loss, names in ranks if not math.isfinite(loss)]
        cause = 'loss' if culprits else 'gradient'
        names = ', '.join(str(x) for names in culprits or (n for _, n in ranks) for x in names)
        runner.logger.warning(
            f'Step {step} was skipped: its {cause} is not finite. Samples: {names}'
        )
        self._skips_in_a_row += 1
        if self._skips_in_a_row == min(_MAX_SKIPS_IN_A_ROW, runner.max_iters):
            raise UserError(
                f'the {cause} was not finite for {self._skips_in_a_row} steps in a row, up to step '
                f'{step}. Check the samples that the log names, or lower the learning rate'
            )


def _sample_names(batch: Any) -> list:
    """A batch's own ``names``, or else what the hosts' data samples say of their files."""
    if not isinstance(batch, dict):
        return []
    return batch.get('names') or [
        sample.get('lidar_path') or sample.get('img_path') or sample.get('sample_idx')
        for sample in batch.get('data_samples', ())
    ]


@HOOKS.register_module()
class EpochSeedHook(hooks.Hook):
    """Seeds each epoch from (seed, epoch, rank), so that resuming changes no random draw."""

    def before_train_epoch(self, runner: Runner) -> None:
        entropy = np.random.SeedSequence([runner.seed, runner.epoch, runner.rank])
        seed = int(entropy.generate_state(1)[0])
        torch.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)


@HOOKS.register_module()
class CompileHook(hooks.Hook):
    """Compiles the model's ``loss`` into one graph for training on a GPU.

    Its forward and its backward pass are then each replayed as a CUDA graph.

    Args:
        min_steps: A shorter run stays eager, as it would not win back the time to compile.
        **options: Arguments of ``torch.compile``. ``mode='default'`` records no CUDA graph.
    """

    def __init__(self, min_steps: int = 2000, **options: Any):
        self.min_steps = min_steps
        self.options = options

    def before_train(self, runner: Runner) -> None:
        if not torch.cuda.is_available() or runner.max_iters - runner.iter < self.min_steps:
            return
        if not ops.can_compile_kernels():
            runner.logger.warning(
                'Training without torch.compile: it needs Triton and a C compiler'
            )
            return
        runner.logger.info('Compiling the model; the first step will take a minute or two')
        torch._dynamo.config.optimize_ddp = False  # It would cut the graph at each bucket.
        model: Any = bare_model(runner)
        # A replay overwrites the last one's gradients, so they cannot be accumulated.
        replays = runner.optim_wrapper._accumulative_counts == 1 and 'options' not in self.options
        options = {'mode': 'reduce-overhead' if replays else None, **self.options}
        eager = model.loss
        compiled = torch.compile(eager, fullgraph=True, dynamic=False, **options)

        def loss(*args: Any, **kwargs: Any) -> Any:
            torch.compiler.cudagraph_mark_step_begin()
            return (compiled if model.training else eager)(*args, **kwargs)

        model.loss = loss
