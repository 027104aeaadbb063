"""Extensions of mmengine's Runner."""

from pimae.engine import checkpoints, hooks, optim, transfer

__all__ = ['checkpoints', 'hooks', 'optim', 'transfer']
