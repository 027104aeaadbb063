"""``pimae predict CKPT --out DIR``."""

import argparse
from functools import partial
from pathlib import Path

from pimae.cli.prepare import add_camera_options


def register(commands: argparse._SubParsersAction) -> None:
    """Add the command."""
    summary = 'run a trained model on a frame, a cloud, an image or folders of them'
    parser = commands.add_parser('predict', help=summary, description=summary.capitalize())
    parser.add_argument('checkpoint', metavar='CKPT', help='of any task')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR', help='for the results')
    add = partial(parser.add_argument, default=argparse.SUPPRESS)
    add('--color', type=Path, metavar='F', help='a colour image, or a folder')
    add('--depth', type=Path, metavar='F', help='its depth image, or a folder (it may be the same)')
    add('--points', type=Path, metavar='F', help='a .ply, .pcd, .npy or .bin cloud, or a folder')
    add_camera_options(parser)
    add('--camera', type=Path, metavar='F', help='a 3x4 matrix or a KITTI calibration, or a folder')
    add('--cloud-frame', choices=('upright', 'camera'), help='z is up (default), or z is forward')
    add('--cloud-unit', type=float, metavar='U', help='metres per unit of the cloud; default: 1')
    add('--examples', type=Path, metavar='DIR', help='a folder of class folders, for few-shot')
    add('--min-score', type=float, metavar='S', help='leave out boxes below it; default: 0.25')
    add('--pictures', type=int, default=8, metavar='N', help='frames to draw; default: 8')
    add('--device', default=None, help='default: cuda if there is one, or else cpu')
    parser.set_defaults(run=_predict)


def _predict(args: argparse.Namespace) -> None:
    from pimae.engine.memory import keep_freed_memory
    from pimae.inference import load
    from pimae.inference.outputs import check_out, write_predictions

    own = ('checkpoint', 'out', 'pictures', 'device', 'run')
    options = {name: value for name, value in vars(args).items() if name not in own}
    check_out(args.out, (value for value in options.values() if isinstance(value, Path)))
    model = load(args.checkpoint, args.device)
    keep_freed_memory(True)
    count = write_predictions(args.out, model.task, model.predict_all(**options), args.pictures)
    frames = f'{count} frame{"s" * (count > 1)}'
    print(f'Wrote {args.out / "predictions.json"} and {args.out / "report.html"} for {frames}')
