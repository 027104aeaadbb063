"""Damaged files give a sound result or a message that names them, and never a traceback."""

import json
import random
from functools import partial
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from pimae import UserError
from pimae.io.images import read_color, read_depth
from pimae.io.infos import encode_infos, read_infos
from pimae.io.intrinsics import read_calibration
from pimae.io.labels import read_labels
from pimae.io.poses import read_gravity, read_pose, read_trajectory
from tests.io.test_intrinsics import FIELDS, ROS_CALIBRATION, ROS_TOPIC, K
from tests.io.test_labels import TABLE
from tests.prepare.scene import crate_corners

SCRAPS = [*b'nan -inf 1e999 1e300 0 - , ; . " : [ ] { } [] {} null true # \xff \0'.split(), b'\n']
CENTROID = {
    'centroid': dict.fromkeys('xyz', 1),
    'dimensions': dict.fromkeys(('length', 'width', 'height'), 1),
    'rotations': dict.fromkeys('xyz', 0),
}
BOXES = [{'name': 'a', **CENTROID}, {'name': 'b', 'vertices': crate_corners().round(3).tolist()}]


def image(pixels, form):
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, form)
    return buffer.getvalue()


def camera(path):
    return read_calibration(path).color.matrix


def boxes(path):
    return [[box.centre, *box.edges] for frame in read_labels(path).values() for box in frame]


def pose(path):
    return [] if (matrix := read_pose(path)) is None else matrix


def damage(content, rng):
    if isinstance(content, bytes):
        start = rng.randrange(len(content))
        scrap = rng.choice([*SCRAPS, rng.randbytes(1)])
        return content[:start] + scrap + content[start + rng.choice([0, 1, len(scrap), 9]) :]
    if not content or not isinstance(content, (dict, list)) or rng.random() < 0.15:
        return rng.choice([None, True, -1, 0, 1e300, 10**400, float('nan'), '', 'a', [], {}, [[1]]])
    place = rng.choice(list(content) if isinstance(content, dict) else range(len(content)))
    changed = content.copy()
    changed[place] = damage(content[place], rng)
    return changed


RAMP = np.arange(64).reshape(8, 8)
CASES = {
    'k.txt': (camera, str(np.array(K)).encode()),
    'k.json': (camera, {'color': FIELDS | {'coeffs': [0]}, 'depth': {'K': K}, 'depth_scale': 1000}),
    'ros.yaml': (camera, ROS_CALIBRATION.encode()),
    'topic.yaml': (camera, ROS_TOPIC.encode()),
    'boxes.csv': (boxes, TABLE.encode()),
    'cloud.json': (lambda path: boxes(path.parent), {'objects': BOXES}),
    'pose.txt': (pose, b'1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1'),
    'gravity.txt': (read_gravity, b'0.1, 9.8, 0'),
    'groundtruth.txt': (lambda path: read_trajectory(path)[1], b'# t\n1.5 0 0 0 0 0 0.6 0.8\n' * 2),
    'color.jpg': (read_color, image(RAMP.astype(np.uint8), 'JPEG')),
    'depth.png': (partial(read_depth, unit=0.001), image(RAMP.astype(np.uint16), 'PNG')),
    'depth.tiff': (partial(read_depth, unit=1), image(RAMP.astype(np.float32), 'TIFF')),
    'infos.pkl': (
        lambda path: len(read_infos(path)),
        encode_infos({}, [{'a': [1.5, 'b', np.eye(2)]}]),
    ),
}


@pytest.mark.filterwarnings('error::RuntimeWarning', 'ignore:::PIL')
@pytest.mark.parametrize('name', CASES)
def test_damaged_files(tmp_path, name):
    (read, content), rng, path = CASES[name], random.Random(name), tmp_path / name
    refused, rounds = 0, 200
    for _ in range(rounds):
        damaged = damage(content, rng)
        path.write_bytes(damaged if isinstance(damaged, bytes) else json.dumps(damaged).encode())
        try:
            assert np.isfinite(read(path)).all()
        except UserError as error:
            assert str(tmp_path) in str(error)
            refused += 1
    assert 0 < refused < rounds
