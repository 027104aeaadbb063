"""Finding the colour and depth images of a folder, and which belong together."""

import glob
import os
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.images import IMAGE_ENDINGS
from pimae.prepare.rgbd import names
from pimae.prepare.rgbd.names import Key

MAX_DELAY = 0.02  # Seconds between the files of one frame; the TUM benchmark's own tolerance.
_ADVICE = 'Choose them with --color GLOB and --depth GLOB'


@dataclass(frozen=True)
class Pair:
    """A frame's two images, by their paths relative to the source."""

    color: Path
    depth: Path

    @cached_property
    def name(self) -> str:
        """The frame's name in the prepared set."""
        return names.frame_name(self.color)

    @cached_property
    def key(self) -> Key:
        """The key that the frame's other files and its labels share."""
        return names.key(self.color.with_suffix(''))

    @cached_property
    def recording(self) -> Key:
        """The key of the frame's folder."""
        return names.key(self.color.parent)


@dataclass
class Pairing:
    """The pairs in natural order, a message for each lost partner, and images of no frame."""

    pairs: list[Pair] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    unused: list[Path] = field(default_factory=list)


def pair_images(source: Path, files: list[Path], color: str | None, depth: str | None) -> Pairing:
    """Pair images by name, or else by the timestamps in their names.

    Args:
        source: The folder.
        files: Its files, by relative path.
        color: A glob for the colour images. Without it, all that are not called depth.
        depth: A glob for the depth images. Without it, all that are called depth.
    """
    images = [path for path in files if path.suffix.lower() in IMAGE_ENDINGS]
    roles = {path: names.role(path) for path in images}
    chosen = _glob(source, color, images) if color else set()
    deep = _glob(source, depth, images) if depth else {p for p in images if roles[p] == 'depth'}
    if color and depth and (both := chosen & deep):
        raise UserError(f'{source / min(both)}: matches both --color and --depth')
    chosen = chosen or {path for path in images if roles[path] != 'depth'} - deep
    colors, depths = _by_key(source, chosen), _by_key(source, deep - chosen)
    matches = _match(colors, depths)
    if not matches and color and depth:
        colors, depths = _without_common_ends(colors), _without_common_ends(depths)
        matches = _match(colors, depths)
    if not matches:
        raise UserError(
            f'{source}: no pairs among {len(colors)} colour and {len(depths)} depth images. '
            f'{_ADVICE}'
        )
    result = Pairing([Pair(colors.pop(c), depths.pop(d)) for c, d in matches])
    result.pairs.sort(key=lambda p: (names.natural_order(p.recording), names.natural_order(p.key)))
    series = {names.series(path) for pair in result.pairs for path in (pair.color, pair.depth)}
    for lonely, partner, pattern in ((colors, 'depth', color), (depths, 'colour', depth)):
        for key, path in lonely.items():
            in_series = names.series(path) in series
            # Streams that are not synchronised always leave some images over.
            spare = in_series and names.timestamp(key) is not None
            if not spare and (in_series or pattern or roles[path]):
                advice = '' if in_series else f', nor has any like it. {_ADVICE}'
                result.faults.append(f'{source / path}: has no {partner} image{advice}')
            else:
                result.unused.append(path)
    return result


def _glob(source: Path, pattern: str, images: list[Path]) -> set[Path]:
    found = glob.glob(pattern, root_dir=source, recursive=True)
    matched = {Path(os.path.relpath(source / name, source)) for name in found} & set(images)
    if not matched:
        raise UserError(f'{source}: no image in it matches {pattern!r}, taken relative to it')
    return matched


def _by_key(source: Path, paths: set[Path]) -> dict[Key, Path]:
    found: dict[Key, Path] = {}
    for path in sorted(paths):
        first = found.setdefault(names.key(path.with_suffix('')), path)
        if first != path:
            raise UserError(f'{source}: {first} and {path} look like the same image. {_ADVICE}')
    return found


def _without_common_ends(paths: dict[Key, Path]) -> dict[Key, Path]:
    """Drop the words with which all keys begin and end, for streams with unknown names."""
    start = len(os.path.commonprefix(list(paths)))
    end = len(os.path.commonprefix([key[start:][::-1] for key in paths]))
    return {key[start : len(key) - end]: path for key, path in paths.items()}


def _match(colors: dict[Key, Path], depths: dict[Key, Path]) -> list[tuple[Key, Key]]:
    matches = [(key, key) for key in colors if key in depths]
    streams: dict[Key, list[tuple[float, bool, Key]]] = defaultdict(list)
    for key in colors.keys() ^ depths.keys():
        if (time := names.timestamp(key)) is not None:
            streams[key[:-1]].append((time, key in depths, key))
    for stream in streams.values():
        stream.sort()
        delays = np.diff([time for time, _, _ in stream])
        taken: set[int] = set()
        for index in map(int, delays.argsort(kind='stable')):  # The closest neighbours go first.
            (_, is_depth, first), (_, other, second) = stream[index : index + 2]
            if is_depth != other and delays[index] <= MAX_DELAY and not taken & {index, index + 1}:
                taken |= {index, index + 1}
                matches.append((second, first) if is_depth else (first, second))
    return matches
