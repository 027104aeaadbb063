"""``pimae prepare tanks``."""

import argparse
from functools import partial


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, default=argparse.SUPPRESS)
    add('--val', nargs='*', metavar='SCENE', help='the scenes held out; default: the last by name')
    add('--intrinsics', metavar='X', help='fx,fy,cx,cy or a file; default: fitted to each scan')
    add('--matcher', metavar='NAME', help='the model that pairs without poses; default: CLIP')
    add('--min-similarity', metavar='S', type=float, help='of such a pair; default: 0.5')
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from pimae.prepare.tanks import prepare_tanks

    names = ('val', 'intrinsics', 'matcher', 'min_similarity')
    prepare_tanks(args.source, args.out, **{k: v for k, v in vars(args).items() if k in names})
