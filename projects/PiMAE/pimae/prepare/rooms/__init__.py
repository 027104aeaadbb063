"""Generated rooms: labelled RGB-D frames that need no download."""

from functools import partial
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.images import encode_color
from pimae.prepare.indoor import Frame, Objects, sample_cloud, write_indoor_set
from pimae.prepare.rooms.scene import CLASSES, draw_scene, photograph
from pimae.prepare.writer import Task

MAX_FRAMES = 999_999


def frame_generator(seed: int, index: int) -> np.random.Generator:
    """The random stream of one frame, which no other seed or index shares."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))


def prepare_rooms(out: Path, frames: int, seed: int) -> None:
    """Write ``frames`` views, each of a room of its own.

    Every tenth is held out, so a room stays in its split whatever the size of the set.
    """
    if not 1 <= frames <= MAX_FRAMES:
        raise UserError(f'--frames must be from 1 to {MAX_FRAMES}, not {frames}')
    if seed < 0:
        raise UserError(f'--seed must be 0 or more, not {seed}')
    tasks = [
        Task(f'{index:06d}', 'train' if index % 10 else 'val', partial(_frame, seed, index))
        for index in range(1, frames + 1)
    ]
    write_indoor_set(out, tasks, CLASSES, recipe={'kind': 'rooms', 'frames': frames, 'seed': seed})


def _frame(seed: int, index: int) -> Frame:
    rng = frame_generator(seed, index)
    scene = draw_scene(rng)
    photo = photograph(scene, rng)
    return Frame(
        encode_color(photo.color),
        sample_cloud(photo.depth, photo.color, scene.view.camera, f'{seed}/{index}'),
        scene.view.camera,
        Objects(scene.labels(), scene.boxes(), photo.boxes_2d),
    )
