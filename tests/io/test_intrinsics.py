import json

import cv2
import numpy as np
import pytest

from pimae import UserError
from pimae.io.intrinsics import parse_calibration, read_calibration

K = [[612.5, 0, 322.25], [0, 613, 248], [0, 0, 1]]
FLAT = '[612.5, 0, 322.25, 0, 613, 248, 0, 0, 1]'
FIELDS = {'fx': 612.5, 'fy': 613, 'ppx': 322.25, 'ppy': 248, 'width': 640, 'height': 480}
ROS_CALIBRATION = f"""image_width: 640
image_height: 480
camera_matrix: {{rows: 3, cols: 3, data: {FLAT}}}
distortion_coefficients: {{rows: 1, cols: 5, data: [1e-1, 0, 0, 0, 0]}}
"""
ROS_TOPIC = f"""header:
  frame_id: camera_color_optical_frame
height: 480
width: 640
d: [0.0, 0.0, 0.0, 0.0, 0.0]
k: {FLAT}
roi: {{x_offset: 0, y_offset: 0, height: 0, width: 0}}
---
"""


def read(folder, name, content):
    text = content if isinstance(content, str) else json.dumps(content)
    (folder / name).write_bytes(text.encode())
    return read_calibration(folder / name)


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('k.txt', '612.5 0 322.25\n0 613 248\n0 0 1'),
        (
            'k.txt',
            '\ufeffInfrared-free camera 2\r\n\r\n6.125e2\t0\t322.25\r\n0 613 248 # y\r\n0 0 1',
        ),
        ('k.txt', '612.5 0 322.25 0\n0 613 248 0\n0 0 1 0\n0 0 0 1'),
        ('k.txt', str(np.array(K))),
        ('k.csv', '612,5;0;322,25\n0;613;248\n;;\n0;0;1'),
        ('k.csv', 'fx,fy,cx,cy\n612.5,613,322.25,248'),
        ('k.csv', '612.5, 0, 322.25\n0,613,248\n"0","0","1"'),
        ('k.JSON', FIELDS),
        ('k.json', K),
        ('k.json', {'intrinsic_matrix': K}),
        ('k.json', {'Color': FIELDS, 'Depth': FIELDS | {'fx': 500}, 'infrared': FIELDS}),
        ('k.yaml', ROS_CALIBRATION),
        ('k.yml', ROS_TOPIC),
        ('k.yaml', ROS_TOPIC.replace('k:', 'K:') * 2),
    ],
)
def test_forms_of_one_camera(tmp_path, name, content):
    camera = read(tmp_path, name, content).color
    assert camera.matrix.tolist() == K
    assert camera.size in (None, (640, 480)) and camera.distorted == (content == ROS_CALIBRATION)


def test_the_option_takes_numbers():
    assert parse_calibration('612.5, 613, 322.25, 248').color.matrix.tolist() == K
    with pytest.raises(UserError, match='3 numbers'):
        parse_calibration('612,322,248')


def test_files_that_opencv_and_open3d_write(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / 'cv.yaml'), cv2.FILE_STORAGE_WRITE)
    storage.write('camera_matrix', np.array(K))
    storage.release()
    assert read_calibration(tmp_path / 'cv.yaml').color.matrix.tolist() == K
    open3d = pytest.importorskip('open3d', exc_type=ImportError)
    camera = open3d.camera.PinholeCameraIntrinsic(640, 480, 612.5, 613, 322.25, 248)
    open3d.io.write_pinhole_camera_intrinsic(str(tmp_path / 'o3d.json'), camera)
    assert read_calibration(tmp_path / 'o3d.json').color.matrix.tolist() == K


@pytest.mark.parametrize(('scale', 'unit'), [(0.00025, 0.00025), (4000, 0.00025), (1.0, None)])
def test_depth_scale_is_taken_only_where_its_meaning_is_plain(tmp_path, scale, unit):
    assert read(tmp_path, 'k.json', FIELDS | {'depth_scale': scale}).depth_unit == unit


@pytest.mark.parametrize(
    ('name', 'content', 'cause'),
    [
        ('k.txt', str(np.array(K).T), 'transposed'),
        ('k.txt', '0.8 -0.6 0\n0.6 0.8 0\n0 0 1', 'a rotation'),
        ('k.txt', '523 369 61\n110 197 -547\n0.01 0.99 -0.12', 'not an intrinsic matrix'),
        ('k.txt', '-612 613 322 248', 'must be positive'),
        ('k.txt', '612 322 613 248', 'The order is'),
        ('k.txt', 'nan 613 322 248', 'not finite'),
        ('k.txt', '612 0 322\n0 6l3 248\n0 0 1', "line 2: expected a number, found '6l3'"),
        ('k.txt', '', '0 numbers'),
        pytest.param('k.txt', '1 ' * 2**18, 'over the limit', id='large'),
        ('k.json', {'fx': 612, 'fy': 613}, 'cx: expected a number'),
        ('k.json', {'left': FIELDS, 'right': FIELDS}, 'several cameras'),
        ('k.json', {'depth': FIELDS}, 'no colour camera'),
        ('k.json', '{"fx": 612,', 'not valid JSON'),
        pytest.param('k.json', '[' * 100_000, 'not valid JSON', id='deep'),
        ('k.yaml', 'a: &a [1, 1]\nk: [*a, *a]', 'aliases'),
        ('k.yaml', 'k: [1, 2', 'not valid YAML'),
    ],
)
def test_impossible_cameras_are_refused_with_the_reason(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=f'{name}.*{cause}'):
        read(tmp_path, name, content)


def test_only_a_stated_size_vouches_for_an_off_centre_camera(tmp_path):
    read(tmp_path, 'k.json', FIELDS | {'width': 400}).color.check_image(400, 480, 'a.png')
    with pytest.raises(UserError, match='another resolution'):
        read(tmp_path, 'k.json', K).color.check_image(400, 480, 'a.png')
    with pytest.raises(UserError, match='a.png is 1280x720, but .*k.yaml is for 640x480'):
        read(tmp_path, 'k.yaml', ROS_TOPIC).color.check_image(1280, 720, 'a.png')
