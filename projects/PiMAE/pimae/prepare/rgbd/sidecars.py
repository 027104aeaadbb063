"""The camera, pose and gravity files that lie among the frames."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.intrinsics import Calibration, read_calibration
from pimae.io.poses import read_gravity, read_pose, read_trajectory
from pimae.prepare.rgbd import names
from pimae.prepare.rgbd.names import Key
from pimae.prepare.rgbd.pairing import MAX_DELAY, Pair

_ENDINGS = ('.txt', '.json', '.yaml', '.yml')
_MAX_SHARED = 16
_NOT_CAMERAS = {'extrinsic', 'extrinsics', 'trajectory', 'settings', 'config', 'metadata'}


def _kind(path: Path) -> str | None:
    """What a file holds, by its name or else by its folder's."""
    if path.suffix.lower() not in _ENDINGS:
        return None
    if path.name.lower() == 'groundtruth.txt':
        return 'trajectory'
    said = set(names.words(path.stem))
    folder = set() if names.key(path.parent.name) else set(names.words(path.parent.name))
    for words in (said, folder):
        if words & _NOT_CAMERAS:
            return None
        if words & (names.POSE | names.GRAVITY):
            kind = 'pose' if words & names.POSE else 'gravity'
            return kind if path.suffix.lower() == '.txt' else None
        if words & names.CAMERA:
            return 'depth camera' if names.role(path) == 'depth' else 'camera'
    return None


class Sidecars:
    """Looks up a frame's files: its own, or else those of the nearest folder above it."""

    def __init__(self, source: Path, files: Sequence[Path], pairs: Sequence[Pair]) -> None:
        self._source = source
        self._own: dict[tuple[str, Key], list[Path]] = defaultdict(list)
        self._shared: dict[tuple[str, Key], list[Path]] = defaultdict(list)
        self._posed: set[Key] = set()
        self._calibration = lru_cache(64)(read_calibration)
        self._trajectory = lru_cache(4)(read_trajectory)
        frames = {pair.key for pair in pairs}
        kinds = {path: kind for path in files if (kind := _kind(path))}
        keys = {path: names.key(path.with_suffix('')) for path in kinds}
        # The file of a frame that is not among the pairs must not pass for a whole folder's.
        per_frame = {names.series(path) for path in kinds if keys[path] in frames}
        for path, kind in kinds.items():
            folder = names.key(path.parent)
            if kind == 'pose':
                self._posed.add(folder)
            if kind == 'pose' or names.series(path) in per_frame:
                self._own[kind, keys[path]].append(source / path)
            else:
                self._shared[kind, folder].append(source / path)
        for paths in self._shared.values():
            if len(paths) > _MAX_SHARED:
                raise UserError(
                    f'{paths[0]}: one of {len(paths)} such files that are named after no frame. '
                    'Name them as their images are named, or move them away'
                )

    def files(self, kind: str, pair: Pair) -> list[Path]:
        """The files of a kind that apply to a frame."""
        recording = pair.recording
        folders = (recording[:length] for length in range(len(recording), -1, -1))
        shared = (self._shared.get((kind, folder)) for folder in folders)
        return self._own.get((kind, pair.key)) or next(filter(None, shared), [])

    def calibration(self, pair: Pair) -> Calibration:
        """A frame's cameras and depth unit."""
        files = self.files('camera', pair)
        if not files:
            raise UserError(
                f'{self._source / pair.color}: found no camera file for it. '
                'Give --intrinsics fx,fy,cx,cy or --intrinsics FILE'
            )
        first, *others = map(self._calibration, files)
        for other in others:
            if not np.allclose(other.color.matrix, first.color.matrix):
                raise UserError(
                    f'{first.color.origin} and {other.color.origin} state different cameras. '
                    'Choose one with --intrinsics'
                )
        depth = [self._calibration(path) for path in self.files('depth camera', pair)]
        units = {each.depth_unit for each in (first, *others, *depth)} - {None}
        return replace(
            first,
            depth=depth[0].color if len(depth) == 1 else first.depth,
            depth_unit=units.pop() if len(units) == 1 else None,
        )

    def is_posed(self, pair: Pair) -> bool:
        """Whether a frame's recording has poses, even if this frame has none."""
        return pair.recording in self._posed or bool(self.files('trajectory', pair))

    def world_rotation(self, pair: Pair) -> np.ndarray | None:
        """The (3, 3) rotation from a frame's optical frame to the world, if it was tracked."""
        if files := self.files('pose', pair):
            pose = read_pose(_only(files))
            return None if pose is None else pose[:3, :3]
        files, time = self.files('trajectory', pair), names.timestamp(pair.key)
        if not files or time is None:
            return None
        times, rotations = self._trajectory(_only(files))
        nearest = np.abs(times - time).argmin()
        return rotations[nearest] if abs(times[nearest] - time) <= MAX_DELAY else None

    def gravity(self, pair: Pair) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The (3,) direction of down in the optical frame and in the world; one at most is known.

        A folder's file speaks of the world where there are poses, and else of a fixed camera.
        """
        files = self.files('gravity', pair)
        down = read_gravity(_only(files)) if files else None
        in_world = self.is_posed(pair) and ('gravity', pair.key) not in self._own
        return (None, down) if in_world else (down, None)


def _only(files: list[Path]) -> Path:
    if len(files) > 1:
        raise UserError(f'{files[0]} and {files[1]} both apply to it. Keep one')
    return files[0]
