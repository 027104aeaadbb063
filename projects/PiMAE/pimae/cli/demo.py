"""``pimae demo``."""

import argparse
from pathlib import Path
from typing import Any


def register(commands: Any) -> None:
    summary = 'Pre-train a small model on generated rooms, and write a report'
    parser = commands.add_parser('demo', help=summary, description=summary)
    parser.add_argument(
        '--out',
        type=Path,
        default=Path('work_dirs/demo'),
        metavar='DIR',
        help='default: %(default)s',
    )
    parser.set_defaults(run=_demo)


def _demo(args: argparse.Namespace) -> None:
    from pimae.demo import run_demo

    run_demo(args.out)
