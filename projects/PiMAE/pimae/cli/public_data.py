"""The kinds of ``pimae prepare`` that convert a public data set."""

import argparse
from collections.abc import Callable
from pathlib import Path


def add_kinds(add_kind: Callable[[str, str], argparse.ArgumentParser]) -> None:
    """Add each kind through ``add_kind(name, summary)``."""

    def add(name: str, summary: str, metadata: str, run: Callable) -> argparse.ArgumentParser:
        parser = add_kind(name, summary)
        parser.add_argument(
            '--metadata', type=Path, metavar='DIR', help=f'holds {metadata}, if SRC does not'
        )
        parser.set_defaults(run=run)
        return parser

    sunrgbd = add(
        'sunrgbd',
        'SUN RGB-D, from its release or a sunrgbd_trainval folder',
        'the toolbox and the .mat label files',
        _sunrgbd,
    )
    sunrgbd.add_argument(
        '--labels', choices=('v1', 'v2', 'none'), help='default: v2, or none if SRC has no labels'
    )
    sunrgbd.add_argument(
        '--all-boxes', action='store_true', help="keep the boxes that the benchmark's scripts lose"
    )
    sunrgbd.add_argument(
        '--subset', action='store_true', help='accept that listed frames are absent'
    )
    add(
        'scannet',
        "ScanNet's 3D set, from raw scans or exported .npy files",
        'the split lists and the label table',
        _scannet,
    )
    add(
        'scannet2d',
        'scannet_frames_25k, for 2D detection and pre-training',
        'the split lists',
        _scannet2d,
    )
    add('kitti', "KITTI's images, calibration and labels", 'train.txt and val.txt', _kitti)


def _sunrgbd(args: argparse.Namespace) -> None:
    from pimae.prepare.sunrgbd import prepare_sunrgbd

    prepare_sunrgbd(args.source, args.out, args.metadata, args.labels, args.all_boxes, args.subset)


def _scannet(args: argparse.Namespace) -> None:
    from pimae.prepare.scannet import prepare_scannet

    prepare_scannet(args.source, args.out, args.metadata)


def _scannet2d(args: argparse.Namespace) -> None:
    from pimae.prepare.scannet2d import prepare_scannet2d

    prepare_scannet2d(args.source, args.out, args.metadata)


def _kitti(args: argparse.Namespace) -> None:
    from pimae.prepare.kitti import prepare_kitti

    prepare_kitti(args.source, args.out, args.metadata)
