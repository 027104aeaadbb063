"""Several stages of training in one run."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from pimae.engine.hooks import bare_model
from pimae.errors import UserError
from pimae.registry import HOOKS


@HOOKS.register_module()
class StageHook(Hook):
    """Calls the model's ``set_stage``. The stage follows from the step alone, so a run resumes.

    Args:
        lengths: Of stages 1, 2 and 3, relative to each other; 0 skips a stage.
    """

    def __init__(self, lengths: Sequence[float]):
        if len(lengths) != 3 or min(lengths) < 0 or not sum(lengths):
            raise UserError(f'the stages need three lengths, not negative nor all 0: {lengths}')
        self.ends = [end / sum(lengths) for end in accumulate(lengths)]
        self._stage = 0

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        stage = 1 + sum(runner.iter / runner.max_iters >= end for end in self.ends[:-1])
        if stage != self._stage:
            self._stage = stage
            model: Any = bare_model(runner)
            model.set_stage(stage)
            runner.logger.info(f'Stage {stage} from step {runner.iter + 1} of {runner.max_iters}')
