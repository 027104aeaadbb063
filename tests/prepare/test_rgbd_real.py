"""Real recordings, as they lie."""

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.spatial import KDTree

from tests.prepare.scene import cloud, items, prepare, reproject


def rotation_of(item, fx, cx, cy):
    """Optical frame to cloud frame, given the 1-based principal point."""
    k = [[fx, 0, cx], [0, fx, cy], [0, 0, 1]]
    return np.linalg.solve(k, item['images']['CAM0']['depth2img']).T


def test_kinect_frames_match_the_clouds_and_tilts_of_the_toolbox(shared_data, tmp_path):
    options = ('--depth-unit', 'sunrgbd', '--intrinsics', '529.5,529.5,364,264')
    assert prepare(shared_data / 'sunrgbd-kv2', tmp_path, *options) == 0
    found, matlab = items(tmp_path), shared_data / 'sunrgbd-votenet/sunrgbd_trainval'
    assert len(found) == 15 and found['0001']['images']['CAM0']['img_path'] == '0001.jpg'
    for name in ('0001', '0002', '0003', '0004'):
        tilt = np.loadtxt(matlab / f'calib/00{name}.txt')[0].reshape(3, 3).T
        theirs = tilt @ [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
        ours = rotation_of(found[name], 529.5, 365, 265)
        assert ours[2] @ theirs[2] > np.cos(np.radians(4))
        points = cloud(tmp_path, name)[:2000]
        reference = loadmat(matlab / f'depth/00{name}.mat')['instance']
        tree = KDTree(reference[:, :3], balanced_tree=False, compact_nodes=False)
        distances, nearest = tree.query(points[:, :3] @ ours @ theirs.T)
        assert distances.max() < 1e-4
        np.testing.assert_allclose(points[:, 3:], reference[nearest, 3:], atol=1e-6)


def test_7_scenes_is_levelled_by_its_poses_and_the_floor_agrees(shared_data, tmp_path, capsys):
    assert prepare(shared_data / 'rgbd-7scenes', tmp_path, '--depth-unit', 0.001) == 0
    assert 'Levelled: 50 from poses\nWrote' in capsys.readouterr().out
    assert list(items(tmp_path, ['val'])) == [f'frame-000{i}' for i in range(900, 1000, 20)]
    assert max(np.abs(cloud(tmp_path, name)).max() for name in items(tmp_path)) < 5


def test_table_tops_become_level_without_a_floor(shared_data, tmp_path):
    assert prepare(shared_data / 'rgbd-realsense-tabletop', tmp_path, '--depth-unit', 0.001) == 0
    assert len(items(tmp_path)) == 9
    for name in items(tmp_path):
        heights = cloud(tmp_path, name)[:, 2]
        assert np.histogram(heights, np.arange(-2, 0, 0.01))[0].max() > 0.15 * len(heights)
        np.testing.assert_allclose(reproject(tmp_path, name)[1], cloud(tmp_path, name)[:, 3:], 1e-6)


@pytest.mark.parametrize(
    ('color', 'depth', 'camera', 'names'),
    [
        ('?.png', '?_depth.png', '520.9,521.0,325.1,249.7', ['1', '2']),
        ('TUM_color.png', 'TUM_depth.png', '525,525,319.5,239.5', ['TUM']),
    ],
)
def test_tum_cameras_are_chosen_with_globs(shared_data, tmp_path, color, depth, camera, names):
    options = ('--color', color, '--depth', depth, '--intrinsics', camera, '--depth-unit', 0.0002)
    assert prepare(shared_data / 'rgbd-tum', tmp_path, *options) == 0
    assert list(items(tmp_path)) == names
    assert all(1 < item['median_depth'] < 3 for item in items(tmp_path).values())
