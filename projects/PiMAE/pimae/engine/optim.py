"""The update: precision, weight decay groups and the learning rate."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from logging import LogRecord
from typing import Any, Literal

import torch
from mmengine import optim
from mmengine.device import get_device
from mmengine.logging import MMLogger
from torch import Tensor, nn

from pimae.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, PARAM_SCHEDULERS


@OPTIM_WRAPPERS.register_module()
class OptimWrapper(optim.OptimWrapper):
    """Mixed precision on any device, and an update that skips non-finite gradients.

    With a fused optimiser the skip happens on the device, so the host never waits for a step.

    Args:
        precision: ``auto`` is bfloat16 on a GPU that has it, and float32 elsewhere.

    Attributes:
        grad_norm: The last update's gradient norm before clipping, still on the device. The
            update was skipped if it is not finite.
    """

    def __init__(self, precision: Literal['auto', 'bfloat16', 'float32'] = 'auto', **kwargs: Any):
        # Built from a config, the groups are `ConfigDict`s, which each step would read slowly.
        groups = kwargs['optimizer'].param_groups
        groups[:] = map(dict, groups)
        super().__init__(**kwargs)
        has_bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)
        self.bf16 = {'auto': has_bf16, 'bfloat16': True, 'float32': False}[precision]
        self.grad_norm: Tensor | None = None
        self._statistics: list[Tensor] | None = None
        self._before: Tensor | None = None

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        if self._statistics is None:
            names = ('running_mean', 'running_var')
            self._statistics = [x for name, x in model.named_buffers() if name.endswith(names)]
        if self._statistics and self._before is None:
            self._before = torch.cat(self._statistics)
        autocast = torch.autocast(get_device(), torch.bfloat16, enabled=self.bf16)
        with super().optim_context(model), autocast:
            yield

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        # A non-finite loss can have finite gradients. This spoils them, so every rank skips.
        super().backward(loss * (1 + 0 * loss.detach()), **kwargs)

    def step(self, **kwargs: Any) -> None:
        parameters = [p for group in self.optimizer.param_groups for p in group['params']]
        gradients = [p.grad for p in parameters if p.grad is not None]
        self.grad_norm = norm = nn.utils.get_total_norm(gradients)
        bad = ~norm.isfinite()
        if self.clip_grad_kwargs and self.clip_func is nn.utils.clip_grad_norm_:
            nn.utils.clip_grads_with_norm_(parameters, self.clip_grad_kwargs['max_norm'], norm)
        elif self.clip_grad_kwargs:
            self._clip_grad()
        self._undo_statistics(bad)
        if self.optimizer.defaults.get('fused'):
            self.optimizer.found_inf = bad.float()  # GradScaler's channel to fused optimisers
            self.optimizer.step(**kwargs)
        elif not bad:
            self.optimizer.step(**kwargs)

    def _undo_statistics(self, bad: Tensor) -> None:
        """Batch norm took the bad values in during the forward pass."""
        if self._statistics and self._before is not None:
            after = torch.cat(self._statistics)
            kept = torch.where(bad | ~after.isfinite(), self._before, after)
            sizes = [len(x) for x in self._statistics]
            torch._foreach_copy_(self._statistics, list(kept.split(sizes)))
            self._before = None


def _is_not_about_frozen_tensor(record: LogRecord) -> bool:
    """mmengine warns of each one, and a ResNet has a hundred."""
    return 'is skipped since its requires_grad' not in record.getMessage()


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class DecayGroups(optim.DefaultOptimWrapperConstructor):
    """No weight decay on biases, norms and ``*_token`` vectors, with as few groups as possible.

    mmengine makes one group per tensor, and a fused optimiser launches once per group.
    ``paramwise_cfg`` works as usual, and its ``decay_vectors=True`` decays every tensor.
    """

    def __init__(self, optim_wrapper_cfg: dict, paramwise_cfg: dict | None = None):
        # The base class calls `add_params` only when this is not empty.
        super().__init__(optim_wrapper_cfg, {'custom_keys': {}, **(paramwise_cfg or {})})

    def add_params(self, params: list[dict], module: nn.Module, *args: Any, **kwargs: Any) -> None:
        base = optim.DefaultOptimWrapperConstructor(
            {'optimizer': self.optimizer_cfg}, self.paramwise_cfg
        )
        singles: list[dict] = []
        logger = MMLogger.get_current_instance()
        logger.addFilter(_is_not_about_frozen_tensor)
        try:
            base.add_params(singles, module)
        finally:
            logger.removeFilter(_is_not_about_frozen_tensor)
        names = {parameter: name for name, parameter in module.named_parameters()}
        groups: dict[str, dict] = {}
        for settings in singles:
            (parameter,) = settings.pop('params')
            is_vector = parameter.ndim == 1 or names[parameter].endswith('_token')
            if is_vector and not self.paramwise_cfg.get('decay_vectors'):
                settings['weight_decay'] = 0.0
            groups.setdefault(repr(settings), {**settings, 'params': []})['params'].append(
                parameter
            )
        params.extend(groups.values())


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(optim._ParamScheduler):
    """A linear rise from ``floor``, then a cosine back to it whose phase counts from step 0.

    Args:
        warmup: The share of the run that the rise takes, so it follows the run's length.
        end: The length of the run, which the Runner supplies.
        by_epoch: Change the rate once an epoch rather than at every step.
    """

    def __init__(
        self, optimizer: Any, end: int, warmup: float, floor: float = 1e-6, by_epoch: bool = True
    ):
        self.warmup = warmup
        self.floor = floor
        super().__init__(optimizer, 'lr', end=end, by_epoch=by_epoch)

    def _get_value(self) -> list[float]:
        progress = self.last_step / self.end
        if progress < self.warmup:
            share = progress / self.warmup
        else:
            share = (1 + math.cos(math.pi * progress)) / 2
        return [min(self.floor, peak) * (1 - share) + peak * share for peak in self.base_values]

    def load_state_dict(self, state_dict: dict) -> None:
        """Take over only the step, so that a run resumed with more epochs has the longer curve."""
        self._global_step = self.last_step = state_dict['_global_step']
        for group, lr in zip(self.optimizer.param_groups, self._get_value(), strict=True):
            group['lr'] = lr
