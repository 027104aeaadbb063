"""Images, points, poses, info files, atomic writes and the camera model."""

import pickle
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image

from pimae import UserError
from pimae.io.atomic import atomic_path
from pimae.io.camera import back_project, camera_from_depth2img, depth2img_from_camera
from pimae.io.images import read_color, read_depth
from pimae.io.infos import read_infos, read_pickle
from pimae.io.points import read_points
from pimae.io.poses import read_pose


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / 'new/a.txt'
    with atomic_path(path) as temporary:
        temporary.write_text('old')
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text('ne')
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path] and path.read_text() == 'old'


def test_depth_encodings(tmp_path):
    Image.fromarray(np.array([[0, 8000, 64000, 1, 65535]], np.uint16)).save(tmp_path / 'd.png')
    assert read_depth(tmp_path / 'd.png', 'sunrgbd').tolist() == [[0, 1, 8, 8, 8]]
    np.testing.assert_allclose(
        read_depth(tmp_path / 'd.png', 2e-4), [[0, 1.6, 12.8, 2e-4, 0]], 1e-6
    )
    with pytest.raises(UserError, match='depth rather than colour'):
        read_color(tmp_path / 'd.png')


@pytest.mark.parametrize('mode', ['L', 'P', 'RGBA'])
def test_colour_is_always_rgb(tmp_path, mode):
    Image.new('RGB', (3, 2), (51, 51, 51)).convert(mode).save(tmp_path / 'c.png')
    assert read_color(tmp_path / 'c.png').tolist() == [[[51] * 3] * 3] * 2


@pytest.mark.parametrize('side', [6000, 100_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    path = tmp_path / 'c.png'
    Image.new('RGB', (1, 1)).save(path)
    png = path.read_bytes()
    header = b'IHDR' + struct.pack('>II', side, side) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack('>I', zlib.crc32(header)) + png[33:])
    with pytest.raises(UserError, match='c.png.*limit'):
        read_color(path)


def test_a_cloud_of_another_width_is_refused(tmp_path):
    np.zeros((5, 4), np.float32).tofile(tmp_path / 'a.bin')
    with pytest.raises(UserError, match='a.bin: 80 bytes'):
        read_points(tmp_path / 'a.bin')


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('1 0 0 0  0 1 0 0  0 0 1 0  1 2 3 1', 'transposed'),
        ('1 0 0 0  0 1 0 0  0 0 -1 0', 'not a rotation'),
        ('2 0 0 0  0 2 0 0  0 0 2 0', 'not a rotation'),
        ('1 2 3', '3 numbers'),
    ],
)
def test_impossible_poses(tmp_path, text, cause):
    (tmp_path / 'pose.txt').write_text(text)
    with pytest.raises(UserError, match=cause):
        read_pose(tmp_path / 'pose.txt')


@pytest.mark.parametrize('protocol', [2, 3, 4, 5])
def test_pickled_arrays_load(tmp_path, protocol):
    data = [np.eye(2), np.zeros((0, 7), np.float32), np.int64(3), np.array(['bed'])]
    data.append(np.arange(3, dtype='>f4'))
    (tmp_path / 'a.pkl').write_bytes(pickle.dumps(data, protocol))
    np.testing.assert_equal(read_pickle(tmp_path / 'a.pkl'), data)


@pytest.mark.parametrize('claim', [b'Nr\0\0\x80\0', b'\x96\0\0\0\x08\0\0\0\0'])
def test_a_damaged_pickle_is_refused_without_touching_the_memory_it_claims(tmp_path, claim):
    (tmp_path / 'a.pkl').write_bytes(b'\x80\x05' + claim)
    tracemalloc.start()
    with pytest.raises(UserError, match='a.pkl'):
        read_pickle(tmp_path / 'a.pkl')
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_damaged_dtype_flags_do_not_reach_numpy(tmp_path):
    whole = pickle.dumps(np.eye(2), 4)
    damaged = whole.replace(b'\xffK\0t', b'\xffK\x3ft')
    (tmp_path / 'a.pkl').write_bytes(damaged)
    assert damaged != whole and not read_pickle(tmp_path / 'a.pkl').dtype.hasobject


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / 'sprung'), 'w')

    (tmp_path / 'a.pkl').write_bytes(pickle.dumps(Trap()))
    with pytest.raises(UserError, match='asks to run _?io.open'):
        read_infos(tmp_path / 'a.pkl')
    assert not (tmp_path / 'sprung').exists()


@pytest.mark.parametrize(
    ('content', 'cause'),
    [([{}], 'before mmdet3d 1.1'), ({'metainfo': {'pimae_format': 2}, 'data_list': []}, 'Upgrade')],
)
def test_info_files_of_other_versions(tmp_path, content, cause):
    (tmp_path / 'a.pkl').write_bytes(pickle.dumps(content))
    with pytest.raises(UserError, match=cause):
        read_infos(tmp_path / 'a.pkl')


def test_back_projection_inverts_any_camera():
    rng = np.random.default_rng(0)
    camera, points = rng.normal(size=(3, 4)), rng.normal(size=(9, 3))
    seen = points @ camera[:, :3].T + camera[:, 3]
    np.testing.assert_allclose(back_project(seen[:, :2] / seen[:, 2:], seen[:, 2], camera), points)
    with pytest.raises(ValueError, match='no translation'):
        depth2img_from_camera(camera)


def test_points_that_mmdet3d_prepared_land_on_their_own_colours(shared_data):
    folder = shared_data / 'sunrgbd-mmdet3d/demo/data/sunrgbd'
    view = read_infos(folder / 'sunrgbd_000017_infos.pkl')['data_list'][0]['images']['CAM0']
    camera, points = camera_from_depth2img(view['depth2img']), read_points(folder / '000017.bin')
    seen = points[:, :3] @ camera[:, :3].T
    columns, rows = np.rint(seen[:, :2] / seen[:, 2:]).astype(int).T
    colors = read_color(folder / '000017.jpg')[rows, columns] / 255
    np.testing.assert_allclose(colors, points[:, 3:], atol=1e-6)
    np.testing.assert_allclose(depth2img_from_camera(camera), view['depth2img'])
