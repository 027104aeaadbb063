"""Each converter on a few frames and on many, as a command and as a function."""

import pkgutil
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from pimae.bench import sources
from pimae.bench.measure import Measurement, Row, as_flags, run_command, watch_memory
from pimae.prepare import rgbd

_FEW = 4


class _Input(NamedTuple):
    """``write(folder, frames)`` makes the source. ``options`` are the command's, as keywords."""

    kind: str
    title: str
    write: Callable[[Path, int], None] | None
    frames: int
    options: Mapping[str, Any] = {}


def _recording(width: int, height: int, frames: int) -> _Input:
    options = dict(intrinsics=sources.intrinsics(width, height), depth_unit=0.001)
    write = partial(sources.write_rgbd, size=(width, height))
    return _Input('rgbd', f'{width} x {height}', write, frames, options)


def _scan(points: int, photographs: int) -> _Input:
    write = partial(sources.write_tanks, points=points)
    options = dict(intrinsics='1165,1165,959.5,539.5')
    return _Input('tanks', f'{points:,} points', write, photographs, options)


_INPUTS = (
    _recording(730, 530, 200),
    _recording(1280, 720, 200),
    _Input('rooms', 'generated', None, 100),
    _Input('sunrgbd', 'the release', sources.write_sunrgbd_release, 200),
    _Input('sunrgbd', 'sunrgbd_trainval', sources.write_sunrgbd_trainval, 100),
    _Input('scannet', '150,000 points', sources.write_scannet, 40),
    _Input('scannet2d', '1296 x 968', sources.write_scannet2d, 100),
    _Input('kitti', '1242 x 375', sources.write_kitti, 200),
    _scan(5_000_000, 8),
)


def time_converter(kind: str) -> Iterator[Row]:
    """Seconds per frame. The command's include its start-up, and the function's do not."""
    for given in _INPUTS:
        if given.kind == kind:
            _time(given, _FEW, _call)  # to import and compile
            for frames, interface in ((_FEW, _call), (_FEW, _command), (given.frames, _command)):
                yield _time(given, frames, interface)


def time_frames(frames: int) -> Row:
    """``pimae prepare rgbd`` on 730 x 530 frames. Each needs 1.4 MB of temporary disk."""
    return _time(_INPUTS[0], frames, _command)


def _time(given: _Input, frames: int, interface: Callable[..., Measurement]) -> Row:
    with TemporaryDirectory() as folder:
        source, out = Path(folder, 'source'), Path(folder, 'out')
        if given.write:
            given.write(source, frames)
            measurement = interface(given.kind, source, out, **given.options)
        else:
            measurement = interface(given.kind, out, frames=frames, seed=0)
    how = 'command' if interface is _command else 'Python'
    return measurement.row(f'prepare/{given.kind}, {given.title}, {how}, one of {frames}', frames)


def _command(kind: str, *folders: Path, **options: Any) -> Measurement:
    return run_command('prepare', kind, *folders, *as_flags(**options))


def _call(kind: str, *folders: Path, **options: Any) -> Measurement:
    prepare = pkgutil.resolve_name(f'pimae.prepare.{kind}:prepare_{kind}')
    with watch_memory() as growth:
        start = time.perf_counter()
        prepare(*folders, **(dict(options=rgbd.Options(**options)) if kind == 'rgbd' else options))
        return Measurement(time.perf_counter() - start, growth())
