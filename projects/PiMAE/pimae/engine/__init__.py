"""Extensions of mmengine's Runner."""

from pimae.engine import checkpoints, hooks, memory, optim, pictures, stages, transfer

__all__ = ['checkpoints', 'hooks', 'memory', 'optim', 'pictures', 'stages', 'transfer']
