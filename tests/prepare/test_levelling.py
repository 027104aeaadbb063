import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pimae.prepare.levelling import find_up, level_rotation
from tests.prepare import scene
from tests.prepare.scene import items, placement_error, pose, prepare, record

# A tracker's world, which knows nothing of gravity.
WORLD = Rotation.from_euler('xyz', [70, -20, 130], degrees=True).as_matrix()
WORLD_DOWN = -WORLD[:, 2]


def optical_points(depth):
    k = scene.pinhole()
    v, u = np.indices(depth.shape)
    rays = np.dstack([(u - k['cx']) / k['fx'], (v - k['cy']) / k['fy'], np.ones(u.shape)])
    return (rays * depth[..., None]).reshape(-1, 3)


def save_pose(path, rotation):
    np.savetxt(path, np.block([[rotation, np.ones((3, 1))], [0, 0, 0, 1]]))


@given(st.integers(0, 60), st.integers(-30, 30))
def test_the_floor_is_found_under_noise(pitch, roll):
    depth = scene.render(pitch=pitch, roll=roll)[0]
    depth += np.random.default_rng(0).normal(0, 0.0015 * depth**2)
    assert find_up(optical_points(depth)) @ pose(pitch, roll)[2] > np.cos(np.radians(1))


def test_walls_noise_and_single_points_are_no_floor():
    assert find_up(optical_points(scene.render(pitch=-15)[0])) is None
    assert find_up(optical_points(np.random.default_rng(0).uniform(1, 3, (120, 160)))) is None
    assert find_up(np.ones((500, 3))) is None


@given(st.tuples(*[st.integers(-2, 2)] * 3).filter(any))
def test_any_up_gives_a_rotation_that_faces_ahead(direction):
    up = direction / np.linalg.norm(direction)
    rotation = level_rotation(up)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(rotation @ up, [0, 0, 1], atol=1e-12)
    assert np.linalg.det(rotation) > 0 and abs(rotation[0, 2]) < 1e-12 and rotation[1, 2] >= 0


def test_each_frame_is_levelled_in_the_best_way_it_can_be(tmp_path, capsys):
    source, out = record(tmp_path / 'in', 4, roll=10), tmp_path / 'out'
    np.savetxt(source / 'gravity.txt', WORLD_DOWN)
    save_pose(source / '0.pose.txt', WORLD @ pose(25, 10))
    np.savetxt(source / '1.gravity.txt', -9.81 * pose(25, 10)[2])
    np.savetxt(source / '2.pose.txt', np.full((4, 4), -np.inf))
    scene.save_depth(source / 'depth/0003.png', np.full((120, 160), 2))
    assert prepare(source, out) == 0
    assert [item['levelling'] for item in items(out).values()] == ['pose', 'gravity', 'floor', None]
    assert max(placement_error(out, f'000{index}') for index in range(3)) < 0.04
    printed = capsys.readouterr().out
    assert '1 from poses, 1 from gravity, 1 from the floor' in printed
    assert 'no --gravity (1): 0003' in printed


def test_a_pose_without_gravity_is_not_trusted(tmp_path, capsys):
    source, out = record(tmp_path / 'in', 1), tmp_path / 'out'
    (source / 'pose').mkdir()
    save_pose(source / 'pose/0.txt', WORLD @ pose())
    assert prepare(source, out) == 0
    assert items(out)['0000']['levelling'] == 'floor' and placement_error(out) < 0.04
    assert 'nothing gives --world-gravity (1): 0000' in capsys.readouterr().out


def test_a_tum_trajectory_levels_the_frames_that_it_covers(tmp_path):
    names = dict(color='rgb/130503110{}.175304.png', depth='depth/130503110{}.160407.png')
    source, out = record(tmp_path / 'in', **names), tmp_path / 'out'
    rows = [[1305031100.1, 0, 0, 0, 0, 0, 0, 1], [1305031100.18, 1, 2, 3]]
    rows[1] += Rotation.from_matrix(pose()).as_quat().tolist()
    np.savetxt(source / 'groundtruth.txt', rows, header='timestamp tx ty tz qx qy qz qw')
    assert prepare(source, out, '--world-gravity', '0,0,-1') == 0
    assert [item['levelling'] for item in items(out).values()] == ['pose', 'floor']
    assert placement_error(out, '1305031100.175304') < 0.02


@pytest.mark.parametrize('gravity', ['0,-0.906,-0.423', '0,0,-1'])
def test_gravity_that_contradicts_the_floor_is_reported(tmp_path, capsys, gravity):
    assert prepare(record(tmp_path / 'in', 1), tmp_path / 'out', '--gravity', gravity) == 0
    assert 'must point down (1): 0000' in capsys.readouterr().out
