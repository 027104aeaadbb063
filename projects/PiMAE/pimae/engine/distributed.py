"""Process groups: mmengine's own NCCL set-up on GPUs, gloo without them."""

import os

import torch
from mmengine.config import Config
from mmengine.dist import init_dist

from pimae.errors import UserError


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
    if torch.cuda.is_available():
        processes, cards = int(os.environ.get('LOCAL_WORLD_SIZE', 1)), torch.cuda.device_count()
        if processes > cards:
            raise UserError(f'{processes} processes on this machine, but only {cards} GPUs')
        init_dist(launcher, **options)
    elif launcher == 'pytorch':
        torch.distributed.init_process_group('gloo')  # mmengine's would select a GPU
    else:
        raise UserError(f'--launcher {launcher} needs GPUs; without them use tools/dist_train.sh')
