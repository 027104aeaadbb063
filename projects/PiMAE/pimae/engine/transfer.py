"""Weight transfer from a pre-training checkpoint: one mechanism for every task.

A model's config says what it can take, in its top-level ``init_cfg``::

    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={'backbone.encoder.shared': 'backbone.shared.encoder'},
        lr_mult=0.1,
    )
"""

import os
from collections.abc import Iterable

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.logging import print_log
from mmengine.runner import Runner
from torch import Tensor, nn

from pimae.engine.checkpoints import misfit, read_checkpoint
from pimae.engine.hooks import bare_model
from pimae.errors import UserError
from pimae.registry import HOOKS, WEIGHT_INITIALIZERS

_TYPE = 'pimae.Transfer'


@WEIGHT_INITIALIZERS.register_module()
class Transfer:
    """Copy whole modules from a checkpoint into a model, or fail having copied nothing.

    Args:
        modules: Maps each module's path in the model to its path in the checkpoint.
        checkpoint: The file; ``None`` trains from scratch.
        lr_mult: Factor on the learning rate of what is copied. :func:`use_pretrained` applies it.
    """

    def __init__(
        self, modules: dict[str, str], checkpoint: str | None = None, lr_mult: float = 1.0
    ):
        self.modules = modules
        self.checkpoint = checkpoint
        self.lr_mult = lr_mult

    def __call__(self, model: nn.Module) -> None:
        if self.checkpoint is None:
            print_log('Training from scratch: no pre-trained checkpoint was given.', 'current')
            return
        for target, count in self.load(model).items():
            source = f'{self.modules[target]} of {self.checkpoint}'
            print_log(f'Loaded {count} tensors into {target} from {source}.', 'current')

    def load(self, model: nn.Module) -> dict[str, int]:
        """Copy the modules, and return how many tensors each one took."""
        assert self.checkpoint is not None
        weights = read_checkpoint(self.checkpoint)['state_dict']
        if not _holds_any(weights, self.modules.values()) and _holds_any(weights, self.modules):
            # A fine-tuned model of this kind has the same modules, under their own paths.
            self.modules = {target: target for target in self.modules}
        states = {target: self._select(model, target, weights) for target in self.modules}
        for target, state in states.items():
            model.get_submodule(target).load_state_dict(state)
        return {target: len(state) for target, state in states.items()}

    def _select(
        self, model: nn.Module, target: str, weights: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        try:
            wanted = model.get_submodule(target).state_dict()
        except AttributeError:
            raise UserError(f'init_cfg.modules names {target}, which the model lacks') from None
        prefix = f'{self.modules[target]}.'
        found = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        if fault := misfit(found, wanted):
            raise UserError(
                f'{self.checkpoint} does not fit {target}: {prefix}{fault}. It must be a '
                'pre-training checkpoint with the depth and widths that this config gives.'
            )
        return found


def _holds_any(weights: dict[str, Tensor], modules: Iterable[str]) -> bool:
    prefixes = tuple(f'{module}.' for module in modules)
    return any(key.startswith(prefixes) for key in weights)


@HOOKS.register_module()
class TransferHook(Hook):
    """Repeat the transfer after ``init_weights``, in which some host models redraw weights."""

    priority = 'HIGHEST'

    def before_train(self, runner: Runner) -> None:
        model = bare_model(runner)
        transfer = WEIGHT_INITIALIZERS.build(model.init_cfg)
        if transfer.checkpoint and runner.iter == 0 and not runner.cfg.get('load_from'):
            transfer.load(model)


def use_pretrained(cfg: Config, checkpoint: str | os.PathLike[str] | None) -> None:
    """Set ``cfg`` to start from ``checkpoint``, or else from the one in its ``init_cfg``.

    Only when there is one do the transferred modules get their reduced learning rate.
    """
    transfer = cfg.model.get('init_cfg')
    if not isinstance(transfer, dict) or transfer.get('type') != _TYPE:
        if checkpoint is not None:
            raise UserError(
                f'{checkpoint}: this config takes no pre-trained weights, as its model has no '
                f"init_cfg of type '{_TYPE}'"
            )
        return
    if checkpoint is not None:
        transfer['checkpoint'] = os.fspath(checkpoint)
    if transfer.get('checkpoint') is None:
        return
    # mmengine matches these keys as substrings, so each ends with a dot.
    rates = {f'{name}.': dict(lr_mult=transfer.get('lr_mult', 1.0)) for name in transfer['modules']}
    paramwise = cfg.optim_wrapper.get('paramwise_cfg') or {}
    cfg.optim_wrapper.paramwise_cfg = {
        **paramwise,
        'custom_keys': {**paramwise.get('custom_keys', {}), **rates},
    }
    hook, hooks = dict(type='pimae.TransferHook'), cfg.get('custom_hooks') or []
    if hook not in hooks:
        cfg.custom_hooks = [*hooks, hook]
