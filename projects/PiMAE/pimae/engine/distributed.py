"""Process groups: mmengine's own NCCL set-up on GPUs, gloo without them."""

import ctypes
import os
import signal
import sys
from datetime import timedelta

import torch
from mmengine.config import Config
from mmengine.dist import init_dist

from pimae.errors import UserError

_PR_SET_PDEATHSIG = 1


def use_launcher(cfg: Config, launcher: str) -> int:
    """Prepare ``cfg`` for a launcher of mmengine's, and return the number of processes."""
    cfg.launcher = launcher
    if launcher == 'none':
        return 1
    if not torch.distributed.is_initialized():
        _join_group(launcher, cfg.get('env_cfg', {}).get('dist_cfg', {}))
    if not torch.cuda.is_available():
        cfg.model_wrapper_cfg = {
            'device_ids': None,
            'broadcast_buffers': False,
            'find_unused_parameters': cfg.get('find_unused_parameters', False),
            **(cfg.get('model_wrapper_cfg') or {}),
        }
    return torch.distributed.get_world_size()


def _join_group(launcher: str, options: dict) -> None:
    needed = {'pytorch': 'RANK', 'slurm': 'SLURM_PROCID', 'mpi': 'OMPI_COMM_WORLD_RANK'}[launcher]
    if needed not in os.environ:
        raise UserError(f'--launcher {launcher}: {needed} is not set. Use the scripts in tools/')
    _stop_with_launcher()
    if torch.cuda.is_available():
        processes, cards = int(os.environ.get('LOCAL_WORLD_SIZE', 1)), torch.cuda.device_count()
        if processes > cards:
            raise UserError(f'{processes} processes on this machine, but only {cards} GPUs')
        init_dist(launcher, **options)
    elif launcher == 'pytorch':
        # mmengine's set-up would select a GPU.
        timeout = timedelta(seconds=options.get('timeout', 1800))
        torch.distributed.init_process_group('gloo', timeout=timeout)
    else:
        raise UserError(f'--launcher {launcher} needs GPUs; without them use tools/dist_train.sh')


def _stop_with_launcher() -> None:
    """torchrun gives each rank its own session, so a killed one would leave them training."""
    if sys.platform == 'linux' and 'TORCHELASTIC_RUN_ID' in os.environ:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
