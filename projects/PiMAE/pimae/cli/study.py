"""``pimae study``."""

import argparse
from typing import Any

from pimae.cli.running import positive


def register(commands: Any) -> None:
    summary = 'Train a grid of variants, label fractions and seeds; writes results.csv and a plot'
    parser = commands.add_parser('study', help=summary, description=summary)
    parser.add_argument(
        'spec', metavar='SPEC', help='a file, or a shipped name such as studies/rgbd'
    )
    parser.add_argument('--data', metavar='DIR', help="a prepared set (default: the spec's)")
    parser.add_argument('--work-dir', metavar='DIR', help='default: work_dirs/study_SPEC')
    parser.add_argument(
        '--jobs', type=positive, metavar='N', help='runs at a time (default: one per GPU, or one)'
    )
    parser.set_defaults(run=_study)


def _study(args: argparse.Namespace) -> None:
    from pimae.study import run_study

    run_study(args.spec, data=args.data, work_dir=args.work_dir, jobs=args.jobs)
