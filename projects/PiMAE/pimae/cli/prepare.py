"""``pimae prepare KIND [SRC] OUT``."""

import argparse
from pathlib import Path


def register(commands: argparse._SubParsersAction) -> None:
    """Add the command, with one sub-command for each kind of source."""
    parser = commands.add_parser('prepare', help='make a data set')
    kinds = parser.add_subparsers(required=True, metavar='KIND')

    rooms = _add_kind(kinds, 'rooms', 'generated rooms; a tenth is held out', source=False)
    rooms.add_argument('--frames', type=int, default=500, metavar='N', help='default: 500')
    rooms.add_argument('--seed', type=int, default=0, metavar='S', help='default: 0')
    rooms.set_defaults(run=_rooms)


def _add_kind(
    kinds: argparse._SubParsersAction, name: str, summary: str, source: bool = True
) -> argparse.ArgumentParser:
    parser = kinds.add_parser(name, help=summary, description=f'Prepare {summary}.')
    if source:
        parser.add_argument('source', type=Path, metavar='SRC', help='it is never changed')
    parser.add_argument('out', type=Path, metavar='OUT', help='a new or empty folder')
    return parser


def _rooms(args: argparse.Namespace) -> None:
    from pimae.prepare.rooms import prepare_rooms

    prepare_rooms(args.out, args.frames, args.seed)
