"""``pimae prepare KIND [SRC] OUT``."""

import argparse
from functools import partial
from pathlib import Path

from pimae.cli import public_data, tanks


def register(commands: argparse._SubParsersAction) -> None:
    """Add the command, with one sub-command for each kind of source."""
    parser = commands.add_parser('prepare', help='make a data set')
    kinds = parser.add_subparsers(required=True, metavar='KIND')

    _add_rgbd(_add_kind(kinds, 'rgbd', 'a folder of colour and depth images'))

    rooms = _add_kind(kinds, 'rooms', 'generated rooms; a tenth is held out', source=False)
    rooms.add_argument('--frames', type=int, default=500, metavar='N', help='default: 500')
    rooms.add_argument('--seed', type=int, default=0, metavar='S', help='default: 0')
    rooms.set_defaults(run=_rooms)

    public_data.add_kinds(partial(_add_kind, kinds))
    tanks.add_options(_add_kind(kinds, 'tanks', "Tanks and Temples' scans and photographs"))


def _add_kind(
    kinds: argparse._SubParsersAction, name: str, summary: str, source: bool = True
) -> argparse.ArgumentParser:
    parser = kinds.add_parser(name, help=summary, description=f'Prepare {summary}.')
    if source:
        parser.add_argument('source', type=Path, metavar='SRC', help='it is never changed')
    parser.add_argument('out', type=Path, metavar='OUT', help='a new or empty folder')
    return parser


def add_camera_options(parser: argparse.ArgumentParser) -> None:
    """The options that turn a depth image into an upright cloud. Those not given stay absent."""
    add = partial(parser.add_argument, default=argparse.SUPPRESS)
    add('--intrinsics', metavar='X', help='fx,fy,cx,cy or a file; default: files among the frames')
    add('--depth-unit', metavar='U', type=_depth_unit, help="metres per step (0.001), or 'sunrgbd'")
    add('--gravity', metavar='X,Y,Z', type=_vector, help='down, for a fixed camera (level: 0,1,0)')
    add('--world-gravity', metavar='X,Y,Z', type=_vector, help="down, in the poses' world")
    add('--max-depth', metavar='M', type=float, help='leave out farther pixels; default: 20')


def _add_rgbd(parser: argparse.ArgumentParser) -> None:
    add_camera_options(parser)
    add = partial(parser.add_argument, default=argparse.SUPPRESS)
    add('--color', metavar='GLOB', help='the colour images, relative to SRC')
    add('--depth', metavar='GLOB', help='the depth images, relative to SRC')
    add('--labels', metavar='F', type=Path, help='a table of boxes, or a labelCloud folder')
    add('--label-frame', choices=('cloud', 'camera'), help='the frame that the labels are in')
    add('--val-fraction', metavar='F', type=float, help='share held out; default: 0.1')
    add('--ply', action='store_true', help='also write clouds to label, in OUT/ply')
    parser.set_defaults(run=_rgbd)


def _depth_unit(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _vector(text: str) -> list[float]:
    try:
        return [float(value) for value in text.split(',')]
    except ValueError:
        raise argparse.ArgumentTypeError(f'expected X,Y,Z, not {text!r}') from None


def _rgbd(args: argparse.Namespace) -> None:
    from pimae.prepare.rgbd import Options, prepare_rgbd

    given = {name: value for name, value in vars(args).items() if name in Options.__annotations__}
    prepare_rgbd(args.source, args.out, Options(**given))


def _rooms(args: argparse.Namespace) -> None:
    from pimae.prepare.rooms import prepare_rooms

    prepare_rooms(args.out, args.frames, args.seed)
