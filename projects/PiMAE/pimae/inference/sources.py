"""From the arguments of ``predict`` to frames, each of which is read only when it is needed."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pimae.errors import UserError
from pimae.inference.observation import Observation, observe, observe_rgbd
from pimae.inference.options import Options, Source
from pimae.io.clouds import CLOUD_ENDINGS
from pimae.io.images import IMAGE_ENDINGS
from pimae.io.text import list_files
from pimae.prepare.rgbd import names
from pimae.prepare.rgbd.convert import Converter
from pimae.prepare.rgbd.pairing import Pair, Pairing, pair_images
from pimae.prepare.rgbd.sidecars import Sidecars


class Found(NamedTuple):
    """A reader for each frame, and a message for each file that lost its partner."""

    readers: list[Callable[[], Observation]]
    faults: list[str]


def is_folder(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).is_dir()


def find_frames(
    color: Source | None,
    depth: Source | None,
    points: Source | None,
    options: Options,
    metric: bool,
) -> Found:
    """The frames in files, arrays or folders. ``metric`` is as for ``observe``."""
    given = [source for source in (color, depth, points) if source is not None]
    for source in given:
        if isinstance(source, str | Path) and not Path(source).exists():
            raise UserError(f'{source}: no such file or folder')
    if len({is_folder(source) for source in given}) > 1:
        raise UserError('give one frame, or folders only')
    if is_folder(given[0]) and options.name:
        raise UserError("the frames of a folder take their files' names")
    if color is not None and depth is not None:
        return _find_rgbd(color, depth, options)
    if is_folder(given[0]):
        return _find_in_folders(color, points, options, metric)
    name = options.name or (Path(given[-1]).stem if isinstance(given[-1], str | Path) else 'frame')
    return Found([partial(observe, name, color, points, options, metric)], [])


def _find_rgbd(color: Source, depth: Source, options: Options) -> Found:
    source, pairing = Path(), Pairing([Pair(Path('color'), Path('depth'))])
    files: list[Path] = []
    if isinstance(color, str | Path) and isinstance(depth, str | Path):
        source, files, pairing = _pair(Path(os.path.abspath(color)), Path(os.path.abspath(depth)))
    pairs = pairing.pairs
    converter = Converter(source, Sidecars(source, files, pairs), {}, options.for_rgbd())
    converter.check(pairs)
    if not is_folder(color):
        name = options.name or pairs[0].name
        return Found([partial(observe_rgbd, name, color, depth, pairs[0], converter)], [])
    labels = _distinct([pair.name for pair in pairs], [pair.color for pair in pairs])
    readers: list = [
        partial(observe_rgbd, name, source / pair.color, source / pair.depth, pair, converter)
        for name, pair in zip(labels, pairs, strict=True)
    ]
    return Found(readers, pairing.faults)


def _pair(color: Path, depth: Path) -> tuple[Path, list[Path], Pairing]:
    """The folder above both, the files in it that may matter, and the frames."""
    folders = [path if path.is_dir() else path.parent for path in (color, depth)]
    source = Path(os.path.commonpath(folders))
    near = {
        path for folder in (source, *folders) for path in folder.glob('[!.]*') if path.is_file()
    }
    below = {path for folder in {color, depth} if folder.is_dir() for path in list_files(folder)}
    files = sorted(path.relative_to(source) for path in near | below)
    color_at, depth_at = color.relative_to(source), depth.relative_to(source)
    if not color.is_dir():
        return source, files, Pairing([Pair(color_at, depth_at)])
    color_glob, depth_glob = (
        f'{glob.escape(str(at))}/**' if at.parts else None for at in (color_at, depth_at)
    )
    return source, files, pair_images(source, files, color_glob, depth_glob)


def _find_in_folders(
    color: Source | None, points: Source | None, options: Options, metric: bool
) -> Found:
    """Clouds, images and camera files belong together when their names do."""
    kinds = {
        'cloud': (points, CLOUD_ENDINGS),
        'image': (color, IMAGE_ENDINGS),
        'camera file': (options.camera, ('.txt',)),
    }
    listed = {
        kind: (Path(str(folder)), _files(Path(str(folder)), kind, endings))
        for kind, (folder, endings) in kinds.items()
        if is_folder(folder)
    }
    (lead, (root, files)), *others = listed.items()
    partners = defaultdict(list)
    for kind, (folder, paths) in others:
        for path in paths:
            partners[kind, names.key(path.with_suffix(''))].append(folder / path)
    found = Found([], [])
    stems = _distinct([path.with_suffix('').as_posix() for path in files], files)
    for name, path in zip(stems, files, strict=True):
        matches = {kind: partners[kind, names.key(path.with_suffix(''))] for kind, _ in others}
        if unmatched := [kind for kind, paths in matches.items() if len(paths) != 1]:
            count = len(matches[unmatched[0]])
            found.faults.append(f'{root / path}: {count} {unmatched[0]}s have its name, not one')
            continue
        frame = {lead: root / path} | {kind: paths[0] for kind, paths in matches.items()}
        own = replace(options, camera=frame.get('camera file', options.camera))
        found.readers.append(
            partial(observe, name, frame.get('image'), frame.get('cloud'), own, metric)
        )
    return found


def _files(folder: Path, kind: str, endings: Sequence[str]) -> list[Path]:
    paths = [p.relative_to(folder) for p in list_files(folder) if p.suffix.lower() in endings]
    if kind == 'image':  # A recording's depth images lie among its colour ones.
        paths = [path for path in paths if names.role(path) != 'depth']
    if not paths:
        raise UserError(f'{folder}: has no {kind} ({", ".join(endings)})')
    return paths


def _distinct(labels: list[str], paths: list[Path]) -> list[str]:
    """Frames that would share a name take their whole paths, so that no output replaces another."""
    counts = Counter(label.casefold() for label in labels)
    return [
        label if counts[label.casefold()] == 1 else path.as_posix()
        for label, path in zip(labels, paths, strict=True)
    ]
