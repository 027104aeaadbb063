"""Frames decoded, resized and sampled once, and kept in memory-mapped arrays."""

import hashlib
import os
import shutil
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from tqdm import tqdm

from pimae import ops
from pimae.io.images import read_color
from pimae.io.points import read_sound_points
from pimae.io.resize import resize_view
from pimae.io.threads import thread_map

_ARRAYS = ('images', 'points', 'camera')
_VERSION = 1  # Raise it when `sample_frame` changes its result, so that caches are rebuilt.


@dataclass(frozen=True)
class FrameFiles:
    """A stored frame; ``camera`` (3, 4) refers to the image at its stored size."""

    image: Path
    points: Path
    camera: np.ndarray


@dataclass(frozen=True)
class Sampling:
    """How a frame becomes model input.

    Attributes:
        image_size: Height and width that the image is stretched to.
        num_points: Points kept by farthest-point sampling.
        num_candidates: Points drawn at random before that.
        variants: Independent samplings stored for each frame.
    """

    image_size: tuple[int, int] = (256, 352)
    num_points: int = 2048
    num_candidates: int = 20_000
    variants: int = 8


def sample_frame(
    image: np.ndarray, points: np.ndarray, camera: np.ndarray, sampling: Sampling, seed: int
) -> dict[str, np.ndarray]:
    """Resize an RGB ``image`` with its ``camera`` (3, 4), and sample ``points`` (N, 3).

    Returns:
        ``images`` (H, W, 3) bytes, ``points`` (variants, num_points, 3) in farthest-point order,
        and the ``camera`` of the resized image. A small cloud has its points repeated.
    """
    image, resize = resize_view(image, sampling.image_size)
    random = np.random.default_rng(seed)
    variants = [sample_points(points, sampling, random) for _ in range(sampling.variants)]
    return dict(
        images=image, points=np.stack(variants), camera=(resize @ camera).astype(np.float32)
    )


def sample_points(
    points: np.ndarray, sampling: Sampling, random: np.random.Generator
) -> np.ndarray:
    """One (num_points, 3) sampling of ``points`` (N, 3), in farthest-point order."""
    count = min(sampling.num_candidates, len(points))
    candidates = points.take(random.choice(len(points), count, replace=False), axis=0)
    order = ops.farthest_point_sample(
        torch.from_numpy(candidates)[None], min(sampling.num_points, count)
    )
    return candidates[np.resize(order[0].numpy(), sampling.num_points)]


def ensure_cache(ann_file: Path, frames: list[FrameFiles], sampling: Sampling) -> Path:
    """The folder of these frames' cache, which is built if it is missing or stale."""
    family = f'{ann_file.stem}-{_digest([_VERSION, sampling])}'
    name = f'{family}-{_digest([_fingerprint(frame) for frame in frames])}'
    folder = ann_file.parent / 'cache' / name
    if not _is_whole(folder):
        if not os.access(folder.parent if folder.parent.exists() else ann_file.parent, os.W_OK):
            folder = user_cache_path('pimae') / _digest([ann_file.parent.resolve()]) / name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f'.{family}.lock'):  # one process builds, the others wait
            if not _is_whole(folder):
                for stale in folder.parent.glob(f'{family}-*'):
                    shutil.rmtree(stale)
                _build(folder, frames, sampling)
    return folder


def open_cache(folder: Path) -> dict[str, np.ndarray]:
    """``sample_frame`` of every frame, stacked."""
    # Copy-on-write only because torch refuses read-only memory; nothing writes to it.
    return {key: np.load(folder / f'{key}.npy', mmap_mode='c') for key in _ARRAYS}


def _digest(values: list) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def _fingerprint(frame: FrameFiles) -> tuple:
    stats = [(path.name, path.stat()) for path in (frame.image, frame.points)]
    return frame.camera.tobytes(), [(name, s.st_size, s.st_mtime_ns) for name, s in stats]


def _is_whole(folder: Path) -> bool:
    return all((folder / f'{key}.npy').is_file() for key in _ARRAYS)


def _build(folder: Path, frames: list[FrameFiles], sampling: Sampling) -> None:
    def load(index: int) -> dict[str, np.ndarray]:
        frame = frames[index]
        points = np.ascontiguousarray(read_sound_points(frame.points)[:, :3])
        seed = 0 if sampling.variants == 1 else index  # a test frame is sampled as `predict` does
        return sample_frame(read_color(frame.image), points, frame.camera, sampling, seed)

    partial = folder.with_name(f'{folder.name}-partial')
    partial.mkdir()
    try:
        # Plain writes report a full disk, where writes to a memory map would kill the process.
        with ExitStack() as stack:
            files = {
                key: stack.enter_context(open(partial / f'{key}.npy', 'wb')) for key in _ARRAYS
            }
            samples = stack.enter_context(closing(thread_map(load, range(len(frames)))))
            for sample in tqdm(samples, 'Caching frames', len(frames), unit='frame', disable=None):
                for key, file in files.items():
                    if not file.tell():
                        header = np.lib.format.header_data_from_array_1_0(sample[key])
                        header['shape'] = (len(frames), *sample[key].shape)
                        np.lib.format.write_array_header_1_0(file, header)
                    file.write(sample[key].tobytes())
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
