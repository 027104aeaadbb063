"""``pimae check DATA``."""

import argparse
from pathlib import Path

from pimae.errors import UserError


def register(commands: argparse._SubParsersAction) -> None:
    """Add the command."""
    parser = commands.add_parser('check', help='find faults in a prepared set, and draw overlays')
    parser.add_argument('data', type=Path, metavar='DATA', help='it is never changed')
    parser.add_argument(
        '--out',
        type=Path,
        default=Path('work_dirs/check'),
        metavar='DIR',
        help='where report.html goes; default: %(default)s',
    )
    parser.set_defaults(run=_check)


def _check(args: argparse.Namespace) -> None:
    from pimae.check import check_set

    if faults := check_set(args.data, args.out):
        raise UserError(f'{args.data}: found {len(faults)} fault{"s" * (len(faults) > 1)}')
