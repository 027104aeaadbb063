import json
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from pimae.errors import UserError
from pimae.inference.observation import Placement
from pimae.io.clouds import read_cloud
from pimae.io.ply import encode_ply
from pimae.io.projection import read_camera
from tests.prepare import scene

ROWS = np.array([[1.5, -2, 3, 255, 0, 51], [0.25, 5, -6, 0, 102, 255]])


def ply(count=2):
    fields = ['float z', 'uchar blue', 'float nx', 'float x', 'uchar red', 'float y', 'uchar green']
    header = ['ply', 'format ascii 1.0', f'element vertex {count}']
    rows = [f'{z} {b:.0f} 0 {x} {r:.0f} {y} {g:.0f}' for x, y, z, r, g, b in ROWS]
    return '\n'.join([*header, *(f'property {field}' for field in fields), 'end_header', *rows, ''])


def pcd():
    header = 'VERSION .7\nFIELDS z rgb x y\nSIZE 4 4 4 4\nTYPE F U F F\nCOUNT 1 1 1 1\n'
    rows = [f'{z} {r * 65536 + g * 256 + b:.0f} {x} {y}\n' for x, y, z, r, g, b in ROWS]
    return f'{header}WIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA ascii\n{"".join(rows)}nan 0 nan nan\n'


@pytest.mark.parametrize('ending', ['.ply', '.PLY', '.pcd', '.npy', '.bin'])
def test_clouds_are_read_by_their_fields_names(ending, tmp_path):
    path = tmp_path / f'cloud{ending}'
    if ending == '.pcd':
        pytest.importorskip('open3d', exc_type=ImportError)
        path.write_text(pcd())
    elif ending == '.ply':
        path.write_text(ply())
    elif ending == '.PLY':
        path.write_bytes(encode_ply(ROWS / (1, 1, 1, 255, 255, 255)))
    elif ending == '.npy':
        np.save(path, np.vstack([ROWS, np.full(6, np.nan), np.zeros(6)]))
    else:
        ROWS.astype('<f4').tofile(path)
    positions, colors = read_cloud(path)
    assert np.array_equal(positions, ROWS[:, :3]) and np.allclose(255 * colors, ROWS[:, 3:])


@pytest.mark.parametrize(
    ('name', 'content', 'message'),
    [
        ('short.ply', ply(5).encode(), 'not a whole PLY'),
        ('cut.ply', encode_ply(ROWS)[:-4], 'not a whole PLY'),
        ('short.pcd', pcd().removesuffix('nan 0 nan nan\n').encode(), 'not a whole PCD'),
        ('text.pcd', b'hello', 'not a whole PCD'),
        ('text.npy', b'hello', 'not a .npy'),
        ('lidar.bin', np.float32([[-1, -2, -3, 0.5]] * 3).tobytes(), 'not rows of x, y, z, r'),
        ('cloud.xyz', b'1 2 3', 'a cloud ends in'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_a_damaged_cloud_is_named(name, content, message, tmp_path):
    if name.endswith('.pcd'):
        pytest.importorskip('open3d', exc_type=ImportError)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f'{name}: .*{message}'):
        read_cloud(tmp_path / name)


def test_a_pcd_says_so_when_open3d_cannot_load(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'open3d', None)
    (tmp_path / 'scan.pcd').write_text(pcd())
    with pytest.raises(UserError, match='scan.pcd: .*Open3D, which cannot load.*as PLY'):
        read_cloud(tmp_path / 'scan.pcd')


def test_a_ply_far_from_the_origin_keeps_its_millimetres(tmp_path):
    (tmp_path / 'far.ply').write_bytes(encode_ply(np.array([[5e6 + 0.001, 2, 3, 0, 0, 1]])))
    assert read_cloud(tmp_path / 'far.ply').positions[0, 0] == 5e6 + 0.001


def test_a_camera_file_is_read_by_rows(tmp_path):
    camera, path = np.arange(12.0).reshape(3, 4), tmp_path / 'camera.txt'
    for rows in (camera, camera.reshape(1, 12)):
        np.savetxt(path, rows)
        assert np.array_equal(read_camera(path), camera)
    np.savetxt(path, camera.T)
    with pytest.raises(UserError, match='camera.txt: expected a 3x4'):
        read_camera(path)


@given(st.integers(0, 1000))
def test_a_camera_sees_a_point_at_one_pixel_in_either_frame(seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
    placement = Placement('', rotation, rng.uniform(0.001, 2), rng.normal(size=3))
    points, camera = rng.normal(size=(5, 3)), rng.normal(size=(3, 4))
    placed, moved = placement.to_model(points), placement.camera_to_model(camera)
    assert np.allclose(placement.to_input(placed), points)
    expected = placement.unit * (points @ camera[:, :3].T + camera[:, 3])
    assert np.allclose(placed @ moved[:, :3].T + moved[:, 3], expected)


def test_arrays_give_the_answer_of_their_files(model, frame):
    encoder, arrays = model('pretrain'), {k: np.array(Image.open(v)) for k, v in frame.items()}
    expected = encoder.predict(**frame).frame
    for intrinsics in (
        (128, 128, 79.5, 59.5),
        np.array([[128, 0, 79.5], [0, 128, 59.5], [0, 0, 1]]),
    ):
        result = encoder.predict(**arrays, intrinsics=intrinsics, depth_unit=0.001, name='0000')
        assert np.array_equal(result.frame, expected)


def test_a_cloud_in_other_units_or_axes_is_refused_until_they_are_stated(model, prepared):
    detector, points = model('3detr'), scene.cloud(prepared)[:, :3].astype(float)
    expected = detector.predict(points=points, min_score=0)
    assert expected.classes
    with pytest.raises(UserError, match='spans .* --cloud-unit 0.001 for millimetres'):
        detector.predict(points=points * 1000)
    result = detector.predict(points=points * 1024, cloud_unit=1 / 1024, min_score=0)
    assert np.allclose(result.centres, 1024 * expected.centres)
    assert np.allclose(result.sizes, 1024 * expected.sizes)

    y_up = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    result = detector.predict(points=points @ y_up.T, gravity=(0, -1, 0), min_score=0)
    assert np.allclose(result.rotations[:, :, 2], (0, 1, 0))
    assert 'yaw' in expected.record()['objects'][0] and 'yaw' not in result.record()['objects'][0]

    optical = points @ scene.pose()
    with pytest.raises(UserError, match='--cloud-frame camera'):
        detector.predict(points=optical)
    levelled = detector.predict(points=optical, cloud_frame='camera').observation.cloud.positions
    assert np.allclose(levelled, points, atol=0.05)


@pytest.mark.parametrize(
    ('task', 'inputs', 'options', 'message'),
    [
        ('3detr', '', {}, 'give --color'),
        ('3detr', 'color', {}, 'needs --points'),
        ('3detr', 'depth', {}, '--depth goes with --color'),
        ('3detr', 'color depth', dict(depth_unit=1), 'Check --depth-unit'),
        ('3detr', 'color depth', dict(cloud_unit=1), '--cloud-unit needs --points'),
        ('3detr', 'color depth', dict(min_score=50), 'expected 0 to 1'),
        ('3detr', 'color', dict(points=np.ones((9, 3))), 'has 9 points'),
        ('3detr', 'color', dict(points=np.ones((3, 900))), 'rows of x, y, z'),
        ('3detr', 'color', dict(points='a.ply', intrinsics='1,1,1,1'), 'where the camera stands'),
        ('3detr', '', dict(points='absent.ply'), 'absent.ply: no such file'),
        ('detr', 'color depth', {}, 'does not take --depth'),
        ('detr', '', dict(color=np.zeros((4, 4, 3))), 'RGB bytes'),
        ('fewshot', 'color', {}, 'needs --examples'),
    ],
)
def test_mistakes_are_named(task, inputs, options, message, model, frame):
    with pytest.raises(UserError, match=message):
        model(task).predict(**{name: frame[name] for name in inputs.split()}, **options)


def test_a_folder_is_read_a_batch_at_a_time_past_a_bad_frame(model, tmp_path):
    folder, encoder = scene.record(tmp_path, frames=11, size=(64, 48)), model('pretrain')
    results = encoder.predict_all(folder / 'color', folder / 'depth')
    found = [next(results)]
    (folder / 'depth/0009.png').write_bytes(b'damaged after the first batch was read')
    with pytest.raises(UserError, match=r'1 of the frames were left out:\n.*0009.png'):
        for result in results:
            found.append(result)
    assert [int(result.observation.name) for result in found] == [*range(9), 10]
    alone = encoder.predict(folder / 'color/0003.png', folder / 'depth/0003.png')
    assert np.allclose(found[3].frame, alone.frame, atol=1e-4)
    assert json.dumps(alone.record())


def test_clouds_and_images_pair_by_name(model, frame, prepared, tmp_path):
    for folder in ('clouds', 'images'):
        (tmp_path / folder).mkdir()
    for name in ('7.npy', '7.bin', '8.npy'):
        points = scene.cloud(prepared)[:500]
        points.tofile(tmp_path / 'clouds' / name) if 'bin' in name else np.save(
            tmp_path / 'clouds' / name, points
        )
    shutil.copy(frame['color'], tmp_path / 'images/007.png')
    results = model('pretrain').predict_all(tmp_path / 'images', points=tmp_path / 'clouds')
    first, second = next(results), next(results)
    assert (first.observation.name, second.observation.name) == ('7.bin', '7.npy')
    assert first.patches is not None and np.allclose(first.frame, second.frame, atol=1e-5)
    with pytest.raises(UserError, match='8.npy: 0 images have its name'):
        next(results)
