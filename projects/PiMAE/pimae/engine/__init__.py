"""Extensions of mmengine's Runner."""

from pimae.engine import checkpoints, hooks, optim, pictures, stages, transfer

__all__ = ['checkpoints', 'hooks', 'optim', 'pictures', 'stages', 'transfer']
