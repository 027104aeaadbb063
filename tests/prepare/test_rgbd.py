"""Images, cameras and depth units, through the command."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.prepare import scene
from tests.prepare.scene import cloud, items, placement_error, prepare, record, reproject

LEVEL = ('--gravity', f'0,{np.cos(np.radians(25))},{np.sin(np.radians(25))}')


@pytest.fixture
def source(tmp_path):
    return record(tmp_path / 'Küche 1')


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'out'


@pytest.mark.parametrize('size', [(160, 120), (91, 161)])
def test_points_lie_in_the_room_and_on_their_own_pixels(tmp_path, out, size):
    source = record(tmp_path / 'in', size=size)
    before = scene.snapshot(source)
    assert prepare(source, out, *LEVEL) == 0
    pixels, colors = reproject(out)
    assert cloud(out).shape == (50_000, 6) and placement_error(out) < 0.02
    np.testing.assert_allclose(pixels, np.rint(pixels), atol=1e-3)
    np.testing.assert_allclose(colors, cloud(out)[:, 3:], atol=1e-6)
    assert scene.snapshot(source) == before


def test_the_result_does_not_depend_on_where_or_how_files_are_saved(source, tmp_path, out):
    assert prepare(source, tmp_path / 'clean') == 0
    moved = shutil.copytree(source, tmp_path / 'another/deeper place')
    (moved / 'depth/0001.png').rename(moved / 'depth/0001.PNG')
    for junk in ('.DS_Store', 'color/._0000.png', 'color/Thumbs.db', '__MACOSX/depth/0000.png'):
        (moved / junk).parent.mkdir(parents=True, exist_ok=True)
        (moved / junk).write_bytes(b'\0\5\26\7')
    (moved / 'color/loop').symlink_to(moved)
    camera = moved / 'camera.json'
    camera.write_bytes(b'\xef\xbb\xbf' + camera.read_bytes().replace(b',', b',\r\n'))
    assert prepare(f'{moved.parent}//{moved.name}/', out) == 0
    assert scene.visible(out) == scene.visible(tmp_path / 'clean')


def test_a_truncated_image_is_named_and_the_run_continues_once_it_is_mended(source, out, capsys):
    depth = source / 'depth/0001.png'
    whole = depth.read_bytes()
    depth.write_bytes(whole[: len(whole) // 2])
    assert prepare(source, out) == 1
    assert f'{depth}: cannot be read' in capsys.readouterr().err
    assert [path.name for path in (out / 'points').iterdir()] == ['0000.bin']
    written = (out / 'points/0000.bin').stat().st_mtime_ns
    depth.write_bytes(whole)
    assert prepare(source, out) == 0
    assert list(items(out)) == ['0000', '0001']
    assert (out / 'points/0000.bin').stat().st_mtime_ns == written
    assert prepare(source, out, '--intrinsics', '130,130,80,60', '--depth-unit', 0.001) == 1
    assert 'different set' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('pixels', 'cause'),
    [
        (np.full((120, 160), 200, np.uint8), '8-bit'),
        (np.full((120, 160, 3), 200, np.uint8), '8-bit or colour'),
        (np.zeros((120, 160), np.uint16), 'no pixel has a depth'),
        (np.full((120, 160), 65535, np.uint16), 'no pixel has a depth'),
        (np.full((120, 160), 2, np.uint16), 'Check --depth-unit'),
        (np.full((120, 160), 50_000, np.uint16), 'Check --depth-unit'),
        (np.full((90, 160), 2000, np.uint16), 'another shape'),
        (None, 'has no depth image'),
    ],
)
def test_bad_depth_is_named_with_its_cause(source, out, capsys, pixels, cause):
    (source / 'depth/0001.png').unlink()
    if pixels is not None:
        scene.save(source / 'depth/0001.png', pixels)
    assert prepare(source, out) == 1
    error = capsys.readouterr().err
    assert cause in error and '0001.png' in error
    assert list(items(out)) == ['0000']


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        (['--intrinsics', '128,128,80,60'], 'states no depth unit'),
        (['--depth-unit', '1000'], 'metres per step'),
        (['--depth-unit', 'mm'], 'metres per step'),
        (['--depth-unit', 'nan'], 'metres per step'),
        (['--depth-unit', '.001', '--intrinsics', '512,512,320,240'], 'another resolution'),
        (['--depth-unit', '.001', '--intrinsics', '0.8,0.8,80,60'], 'Is fx in pixels'),
        (['--intrinsics', 'absent.json'], 'absent.json: no such file'),
        (['--val-fraction', '1'], '--val-fraction'),
        (['--gravity', '0,0,0'], 'not all zero'),
        (['--world-gravity', '0,0,-1'], 'needs poses'),
        (['--color', '*.jpg'], 'no image in it matches'),
        (['--labels', __file__], '--label-frame'),
    ],
)
def test_a_mistaken_option_writes_nothing(source, out, capsys, options, cause):
    assert prepare(source, out, *options) == 1
    assert cause in capsys.readouterr().err
    assert not out.exists() or not scene.visible(out)


def test_no_frames_and_no_camera_are_errors(source, out, capsys):
    assert prepare(source / 'color', out) == 1
    assert 'no pairs among 2 colour and 0 depth' in capsys.readouterr().err
    (source / 'camera.json').unlink()
    assert prepare(source, out) == 1
    assert 'found no camera file' in capsys.readouterr().err


def test_one_scene_at_two_depth_units(source, tmp_path, capsys):
    assert prepare(source, tmp_path / 'd435', *LEVEL) == 0
    depth, _ = scene.render()
    for path in (source / 'depth').iterdir():
        scene.save_depth(path, depth, 0.00025)
    capsys.readouterr()
    assert prepare(source, tmp_path / 'l515', *LEVEL, '--depth-unit', 0.00025) == 0
    np.testing.assert_allclose(cloud(tmp_path / 'l515'), cloud(tmp_path / 'd435'), atol=1e-3)
    printed = capsys.readouterr().out.split('unit 0.00025 m; median ')[1]
    assert float(printed[:4]) == pytest.approx(np.median(depth), abs=0.05)


def test_float_depth_loses_its_nans_and_far_outliers(source, out, capsys):
    depth = scene.render()[0].astype(np.float32)
    depth[0, :7] = np.nan, np.inf, -1, 0, 1e30, 500, 21
    for index in range(2):
        (source / f'depth/000{index}.png').unlink()
        scene.save(source / f'depth/000{index}.tiff', depth)
    assert prepare(source, out, '--depth-unit', 1) == 0
    assert len(np.unique(cloud(out), axis=0)) == depth.size - 7
    assert np.abs(cloud(out)).max() < 6
    assert 'beyond --max-depth: 6' in capsys.readouterr().out


@pytest.mark.parametrize('size', [(80, 60), (320, 240)])
def test_depth_of_another_size_is_scaled(tmp_path, out, size):
    source = record(tmp_path / 'in', 1)
    scene.save_depth(source / 'depth/0000.png', scene.render(size)[0])
    assert prepare(source, out, *LEVEL) == 0
    assert cloud(out)[:, 2].min() == pytest.approx(scene.FLOOR, abs=1e-3)
    assert placement_error(out) < 0.06
    assert np.abs(reproject(out)[1] - cloud(out)[:, 3:]).mean() < 0.003


def test_depth_of_another_shape_is_read_with_its_own_camera(tmp_path, out):
    source = record(tmp_path / 'in', 1)
    scene.save_depth(source / 'depth/0000.png', scene.render((100, 100))[0])
    cameras = {'color': scene.pinhole(), 'depth': scene.pinhole((100, 100)), 'depth_scale': 1000}
    (source / 'camera.json').write_text(json.dumps(cameras))
    assert prepare(source, out, *LEVEL) == 0
    assert placement_error(out) < 0.06
    assert reproject(out)[0].min() > -0.501


def test_each_recording_has_its_own_camera(tmp_path, out):
    record(tmp_path / 'in/day 1/hall', 1)
    lab = record(tmp_path / 'in/day 1/lab', 2, size=(120, 160))
    scene.save(lab / 'color/0001.png', scene.render(fx=100)[1])
    scene.save_depth(lab / 'depth/0001.png', scene.render(fx=100)[0])
    (lab / 'intrinsics').mkdir()
    (lab / 'intrinsics/0001.txt').write_text('100 0 79.5\n0 128 59.5\n0 0 1')
    (lab / 'intrinsics/0005.txt').write_text('of a frame that was deleted')
    assert prepare(tmp_path / 'in', out, *LEVEL, '--depth-unit', 0.001) == 0
    assert list(items(out)) == ['day_1_hall_0000', 'day_1_lab_0000', 'day_1_lab_0001']
    assert max(placement_error(out, name) for name in items(out)) < 0.02


def test_two_cameras_for_one_folder_are_refused(source, out, capsys):
    (source / 'intrinsics.txt').write_text('130 130 80 60')
    assert prepare(source, out) == 1
    assert 'state different cameras' in capsys.readouterr().err


@pytest.mark.parametrize('depth_is_upright', [False, True])
def test_a_phone_photo_with_an_exif_orientation(tmp_path, out, depth_is_upright):
    depth, color = scene.render((120, 160))
    source = record(tmp_path / 'in', 0, size=(120, 160) if depth_is_upright else (160, 120))
    exif = Image.Exif()
    exif[274] = 6
    scene.save(source / '0000.jpg', np.rot90(color), exif=exif, quality=100, subsampling=0)
    scene.save_depth(source / '0000_depth.png', depth if depth_is_upright else np.rot90(depth))
    assert prepare(source, out) == 0
    assert items(out)['0000']['levelling'] == 'floor' and placement_error(out) < 0.1
    (stored,) = (out / 'sunrgbd_trainval/image').iterdir()
    np.testing.assert_array_equal(cv2.imread(str(stored))[..., ::-1], Image.open(stored))
    np.testing.assert_allclose(reproject(out)[1], cloud(out)[:, 3:], atol=1e-6)


def test_ply_clouds_open_in_the_reader_that_label_cloud_uses(source, out):
    open3d = pytest.importorskip('open3d', exc_type=ImportError)
    assert prepare(source, out, '--ply') == 0
    read = open3d.io.read_point_cloud(str(out / 'ply/0000.ply'))
    points = np.unique(np.hstack([read.points, read.colors]), axis=0)
    np.testing.assert_allclose(points, np.unique(cloud(out), axis=0), atol=1e-6)
