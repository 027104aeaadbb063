"""mmdet3d's KITTI evaluation without CUDA, against polygons and against KITTI's C++ evaluator."""

import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet3d.evaluation import kitti_eval
from mmdet3d.evaluation.functional.kitti_utils import eval as host
from shapely import affinity, box

LEVELS = ('easy', 'moderate', 'hard')
CAR = 'Car 0 0 0.1 100 100 200 180 1.5 1.6 4 2 1.6 20 0.2'


def frame(text):
    rows = [line.split() for line in text.splitlines() if line.strip()]
    table = np.array([[*row[1:], 1][:15] for row in rows], float).reshape(-1, 15)
    columns = dict(truncated=0, occluded=1, alpha=2, bbox=[3, 4, 5, 6], dimensions=[9, 7, 8])
    columns |= dict(location=[10, 11, 12], rotation_y=13, score=14)
    numbers = {key: np.ascontiguousarray(table[:, at]) for key, at in columns.items()}
    return {'name': np.array([row[0] for row in rows]), **numbers}


def first_frames(archive, count):
    with tarfile.open(archive) as tar:
        files = {m.name: tar.extractfile(m).read().decode() for m in tar if m.isfile()}
    return [frame(files[name]) for name in sorted(files)[:count]]


def polygon(x, y, length, width, clockwise):
    upright = box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return affinity.rotate(upright, -clockwise, use_radians=True)


@given(st.integers(0, 2**32 - 1))
def test_overlaps_equal_those_of_polygons(seed):
    a, b = np.random.default_rng(seed).uniform((0, 0, 1, 1, -4), (7, 7, 5, 2, 4), (2, 4, 5))
    shared = np.array([[polygon(*p).intersection(polygon(*q)).area for q in b] for p in a])
    own, other = a[:, 2:4].prod(1)[:, None], b[:, 2:4].prod(1)
    for criterion, whole in {-1: own + other - shared, 0: other, 1: own, 2: 1}.items():
        assert host.bev_box_overlap(a, b, criterion) == pytest.approx(shared / whole, abs=1e-9)
    assert host.bev_box_overlap(a, a).diagonal() == pytest.approx(1)


def test_real_detections_score_as_in_the_cpp_evaluator(shared_data):
    folder = shared_data / 'kitti-eval'
    truth = first_frames(folder / 'label_2.tar.gz', 7480)
    _, scores = kitti_eval(truth, first_frames(folder / 'result_sha/data.tar.gz', 7480), ['Car'])
    for kind, ending in {'2D': '', 'BEV': '_ground', '3D': '_3d'}.items():
        curves = np.loadtxt(folder / f'result_sha/stats_car_detection{ending}.txt')
        ours = [scores[f'KITTI/Car_{kind}_AP40_{level}_strict'] for level in LEVELS]
        assert ours == pytest.approx(100 * curves[:, 1:].mean(1), abs=1e-4)
    assert np.round(ours, 4).tolist() == [41.9133, 37.3719, 34.7909]


@pytest.mark.parametrize(
    'truth, found, expected',
    [
        (['', *[CAR] * 397], ['', *[CAR] * 397], 100),  # 398 frames also leave an empty part
        (['', *[CAR] * 41], [CAR] * 42, 100 * 41 / 42),
        ([CAR] * 3, [''] * 3, 0),
        ([''] * 3, [CAR] * 3, 0),
        ([''], [''], 0),
    ],
)
def test_empty_frames_and_missing_detections(truth, found, expected):
    kinds = ['bbox', '3d']
    _, scores = kitti_eval([*map(frame, truth)], [*map(frame, found)], ['Car'], kinds)
    assert scores['KITTI/Car_3D_AP40_easy_strict'] == pytest.approx(expected)
    assert kinds == ['bbox', '3d']


def test_the_unrepaired_function_fails_on_an_empty_first_frame():
    with pytest.raises(IndexError):
        kitti_eval.__wrapped__([frame(''), frame(CAR)], [frame(CAR)] * 2, ['Car'])
