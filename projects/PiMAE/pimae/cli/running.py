"""``pimae train`` and ``pimae test``, which take mmdet3d's arguments too."""

import argparse
import os
from typing import Any


def register(commands: Any) -> None:
    train = _add_command(commands, 'train', 'Train a model; ends by writing final.pth')
    train.add_argument(
        '--pretrained', metavar='CKPT', help='a pre-trained checkpoint to start from'
    )
    train.add_argument('--epochs', type=positive, metavar='N', help='also rescales the schedule')
    train.add_argument(
        '--batch-size', type=positive, metavar='N', help='the total over all processes'
    )
    train.add_argument('--seed', type=_seed, metavar='S')
    train.add_argument(
        '--resume',
        nargs='?',
        const=True,
        default=False,
        metavar='CKPT',
        help="continue from CKPT, or from the work folder's latest checkpoint",
    )
    train.add_argument('--amp', action='store_true', help='train in bfloat16 on any device')
    train.add_argument(
        '--auto-scale-lr', action='store_true', help='scale the learning rate with the batch'
    )
    train.add_argument(
        '--sync_bn', choices=['none', 'torch', 'mmcv'], default='none', help='on GPUs only'
    )
    train.set_defaults(run=_train)

    test = _add_command(commands, 'test', 'Score a checkpoint; writes metrics.json')
    test.add_argument('checkpoint', metavar='CKPT')
    test.set_defaults(run=_test)


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        'config', metavar='CONFIG', help='a file, or a shipped name such as pimae/pretrain_sunrgbd'
    )
    parser.add_argument('--data', metavar='DIR', help="a prepared set (default: the config's)")
    parser.add_argument('--work-dir', metavar='DIR', help='default: work_dirs/CONFIG')
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_ConfigOptions,
        metavar='KEY=VALUE',
        help='settings that override the config, such as model.masking.ratio=0.7',
    )
    parser.add_argument(
        '--launcher',
        choices=['none', 'pytorch', 'slurm', 'mpi'],
        # Under a bare torchrun, separate runs would otherwise write into one folder.
        default='pytorch' if 'TORCHELASTIC_RUN_ID' in os.environ else 'none',
    )
    parser.add_argument('--local_rank', '--local-rank', type=int, help=argparse.SUPPRESS)
    return parser


class _ConfigOptions(argparse.Action):
    """mmengine's ``DictAction``, imported only when it is used."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        from mmengine.config import DictAction

        for value in values:
            if '=' not in value:
                parser.error(f'--cfg-options: {value} is not KEY=VALUE')
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f'{text} is not a positive whole number')
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f'{text} is not a whole number from 0 to {2**31 - 1}')
    return int(text)


def _train(args: argparse.Namespace) -> None:
    from pimae import apis

    cfg = apis.load_config(args.config, args.cfg_options)
    if args.sync_bn != 'none':
        cfg.sync_bn = args.sync_bn
    apis.train(
        cfg,
        data=args.data,
        pretrained=args.pretrained,
        work_dir=args.work_dir,
        epochs=args.epochs,
        batch_size=args.batch_size,
        seed=args.seed,
        resume=True if args.resume == 'auto' else args.resume,  # mmdet3d's spelling
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        launcher=args.launcher,
    )


def _test(args: argparse.Namespace) -> None:
    from pimae import apis

    cfg = apis.load_config(args.config, args.cfg_options)
    apis.test(cfg, args.checkpoint, data=args.data, work_dir=args.work_dir, launcher=args.launcher)
