"""``pimae check`` finds each fault, names its file, blames nothing else, and is otherwise quiet."""

import pickle
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from pimae import check
from pimae.check.samples import BOXES, CAMERA, FILES, LEAK, POINTS, UNIT, UP
from pimae.cli import main
from pimae.io.infos import read_infos
from pimae.io.points import read_points
from pimae.prepare.kitti import prepare_kitti
from pimae.prepare.rooms import prepare_rooms
from pimae.visualization.overlays import draw_on_image
from tests.kitti_fixtures import write_kitti
from tests.scannet_fixtures import prepared_scannet

Y_DOWN = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
K = np.array([[520, 0, 280], [0, 520, 215], [0, 0, 1.0]])


class Set:
    """A prepared set to spoil. Its first training frame is ``item``."""

    def __init__(self, root):
        self.root = root
        self.infos = {path: read_infos(path) for path in sorted(root.glob('*_infos_*.pkl'))}
        self.train, self.val = (
            next(v for path, v in self.infos.items() if path.stem.endswith(split))['data_list']
            for split in ('_train', '_val')
        )
        self.item = self.train[0]

    def cloud(self, item=None):
        return self.root / 'points' / (item or self.item)['lidar_points']['lidar_path']

    def image(self, item=None):
        name = (item or self.item)['images']['CAM0']['img_path']
        return self.root / 'sunrgbd_trainval/image' / name

    def edit_points(self, index, value):
        points = read_points(self.cloud())
        points[index] = value
        points.tofile(self.cloud())

    def move(self, matrix, item=None):
        points = read_points(self.cloud(item))
        points[:, :3] = points[:, :3] @ np.transpose(matrix)
        points.tofile(self.cloud(item))

    def edit_camera(self, function, item=None):
        view = (item or self.item)['images']['CAM0']
        view['depth2img'] = function(np.array(view['depth2img'])).tolist()

    def turn(self, rotation, item=None):
        self.move(rotation, item)
        self.edit_camera(lambda matrix: matrix @ rotation.T, item)

    def edit_box(self, index, value):
        self.item['instances'][0]['bbox_3d'][index] = value

    def save(self):
        for path, infos in self.infos.items():
            path.write_bytes(pickle.dumps(infos))

    def faults(self):
        self.save()
        return check.check_set(self.root, self.root.parent / 'report')


@pytest.fixture(scope='module')
def pristine(tmp_path_factory):
    root = tmp_path_factory.mktemp('check') / 'rooms'
    prepare_rooms(root, 10, 0)
    return root


@pytest.fixture
def rooms(pristine, tmp_path):
    rooms = Set(shutil.copytree(pristine, tmp_path / 'rooms'))
    del rooms.train[2:]
    return rooms


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(check, 'write_report', lambda *arguments: None)


def assert_only(faults, kind, *words):
    assert [fault.kind for fault in faults] == [kind]
    assert all(word in faults[0].message for word in words), faults[0].message


SPOILERS = {
    'millimetres': (lambda s: s.move(1000 * np.eye(3)), UNIT, 'depth unit'),
    'five times too far': (lambda s: s.move(5 * np.eye(3)), UNIT, 'depth unit'),
    'kilometres': (lambda s: s.move(np.eye(3) / 1000), UNIT, 'depth unit'),
    'transposed K': (lambda s: s.edit_camera(lambda _: K.T @ Y_DOWN), CAMERA, 'transposed'),
    'rotation as K': (lambda s: s.edit_camera(lambda _: Y_DOWN), CAMERA, 'a rotation'),
    'K of half the size': (
        lambda s: s.edit_camera(lambda matrix: matrix * [[0.5], [0.5], [1]]),
        CAMERA,
        'another resolution',
    ),
    'K of a similar size': (
        lambda s: s.edit_camera(lambda matrix: matrix * [[1.14], [1.1], [1]]),
        CAMERA,
        'another resolution',
    ),
    'no camera': (lambda s: s.edit_camera(np.zeros_like), CAMERA, 'K'),
    'resized image': (
        lambda s: Image.open(s.image()).resize((320, 240)).save(s.image()),
        CAMERA,
        'another resolution',
    ),
    'y down in the points': (lambda s: s.move(Y_DOWN), UP, 'forward +z, up -y'),
    'y down throughout': (lambda s: s.turn(Y_DOWN), UP, 'up is -y'),
    'z down throughout': (lambda s: s.turn(np.diag([1, -1, -1])), UP, 'up is -z'),
    'empty box': (lambda s: s.edit_box(2, 9.0), BOXES, 'is empty'),
    'flat box': (lambda s: s.edit_box(4, 0.0), BOXES, 'zero or negative size'),
    'NaN box': (lambda s: s.edit_box(6, np.nan), BOXES, 'not finite'),
    'box in millimetres': (lambda s: s.edit_box(3, 800.0), UNIT, 'cannot be metres'),
    'unknown label': (lambda s: s.item['instances'][0].update(bbox_label_3d=10), BOXES, 'label'),
    'NaN point': (lambda s: s.edit_points((49_999, 1), np.nan), POINTS, '1 of 50000 points'),
    'far outlier': (lambda s: s.edit_points((7, 0), 1e6), POINTS, '1 points are over 100 m'),
    'all-zero depth': (lambda s: s.move(np.zeros((3, 3))), POINTS, 'are the same'),
    'colours to 255': (lambda s: s.edit_points(np.s_[:, 3:], 200), POINTS, 'colours'),
    'cut cloud': (lambda s: s.cloud().write_bytes(bytes(100)), FILES, '100 bytes'),
    'cut image': (lambda s: s.image().write_bytes(s.image().read_bytes()[:9000]), FILES, 'image'),
    'missing cloud': (lambda s: s.cloud().unlink(), FILES, 'no such file'),
    'listed twice': (lambda s: s.val.append(s.item), LEAK, 'sunrgbd_infos_val.pkl'),
}


@pytest.mark.parametrize('name', SPOILERS)
def test_a_fault_is_tied_to_its_frame(rooms, no_page, name):
    spoil, kind, words = SPOILERS[name]
    spoil(rooms)
    assert_only(rooms.faults(), kind, '000001.', words)


def test_a_frame_shared_under_another_name_and_with_other_points(rooms, no_page):
    shutil.copyfile(rooms.image(), rooms.image(rooms.val[0]))
    read_points(rooms.cloud())[::2].tofile(rooms.cloud(rooms.val[0]))
    rooms.val[0]['images']['CAM0'] = {**rooms.item['images']['CAM0'], 'img_path': '000010.jpg'}
    rooms.val[0]['instances'] = []
    assert_only(rooms.faults(), LEAK, '000001.bin', '000010.bin')


def test_smaller_errors_show_in_the_median_over_the_set(rooms, no_page):
    slope = Rotation.from_euler('x', 20, degrees=True).as_matrix()
    for item in rooms.train + rooms.val:
        item['instances'] = []
        rooms.turn(slope, item)
        rooms.move(np.eye(3) / 12, item)
    unit, up = rooms.faults()
    assert unit.kind == UNIT and 'median depth of the set' in unit.message
    assert up.kind == UP and 'slope by 20 degrees' in up.message


def test_damaged_info_files_are_faults_and_run_nothing(rooms, no_page):
    del rooms.item['images']['CAM0']['depth2img']
    rooms.val.append(print)
    messages = [fault.message for fault in rooms.faults()]
    assert len(messages) == 2
    assert "item 1: it has no 'depth2img'" in messages[0] and 'builtins.print' in messages[1]


@pytest.mark.parametrize(
    'spoil, kind, words',
    [
        (lambda s: s.move(Y_DOWN), UP, 'degrees from the +z'),
        (lambda s: s.move(100 * np.eye(3)), UNIT, 'not metres'),
        (lambda s: s.edit_box(2, 9.0), BOXES, 'is empty'),
        (lambda s: (s.root / 'instance_mask' / s.cloud().name).write_bytes(b''), FILES, 'int64'),
    ],
)
def test_scannet_scans(tmp_path, no_page, spoil, kind, words):
    scans = Set(prepared_scannet(tmp_path))
    assert scans.faults() == []
    spoil(scans)
    assert_only(scans.faults(), kind, 'scene0000_00', words)


def test_kitti_boxes_must_project_onto_their_outlines(tmp_path, no_page):
    prepare_kitti(write_kitti(tmp_path / 'source'), tmp_path / 'set')
    kitti = Set(tmp_path / 'set')
    assert kitti.faults() == []
    kitti.edit_box(1, 0.3)  # about its centre, where its bottom belongs
    assert_only(kitti.faults(), CAMERA, '000000.png', 'project away')


def test_the_command_exits_by_its_findings_and_its_page_stands_alone(rooms, tmp_path, capsys):
    command = ['check', str(rooms.root), '--out', str(tmp_path / 'report')]
    rooms.save()
    assert main(command) == 0
    assert capsys.readouterr().out.count(' none\n') == 7

    categories = rooms.infos[rooms.root / 'sunrgbd_infos_train.pkl']['metainfo']['categories']
    categories['<script>$\\x$'] = rooms.item['instances'][0]['bbox_label_3d']
    rooms.edit_box(4, 0.0)
    rooms.edit_points(np.s_[::2, 0], np.inf)
    rooms.save()
    assert main(command) == 1
    assert 'found 2 faults' in capsys.readouterr().err
    page = (tmp_path / 'report/report.html').read_text()
    assert '&lt;script&gt;' in page and '<script' not in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ['data'] * 6


def test_a_folder_that_is_no_set_is_refused(tmp_path, capsys):
    assert main(['check', str(tmp_path)]) == 1
    assert 'pimae prepare' in capsys.readouterr().err


def test_a_cube_on_the_floor_is_drawn_standing_on_it():
    camera = np.array([[400, 319.5, 0, 0], [0, 239.5, -400, 0], [0, 1, 0, 0]])
    cube = np.array([[0, 3, -0.5, 1, 1, 1, 0]])
    behind = np.array([[0.1, -3, 0.4], [0, 0, 0], [9, 3, 0]])
    drawn = draw_on_image(np.zeros((480, 640, 3), np.uint8), camera, behind, cube, [''])
    rows, columns = np.nonzero(drawn.any(2))
    # Its near face is 2.5 m away, and spans z from the floor at -1 m up to 0.
    extent = rows.min(), rows.max(), columns.min(), columns.max()
    np.testing.assert_allclose(extent, (240, 400, 240, 400), atol=1.1)


@pytest.mark.parametrize(
    'kind, folder, options',
    [
        ('sunrgbd', 'sunrgbd-raw', ''),
        ('sunrgbd', 'sunrgbd-votenet', '--labels v1'),
        ('rgbd', 'sunrgbd-kv2', '--depth-unit sunrgbd --intrinsics 529.5,529.5,364,264'),
        ('rgbd', 'rgbd-realsense-tabletop', '--depth-unit 0.001'),
        ('kitti', 'kitti-object', ''),
    ],
)
def test_quiet_on_real_samples(shared_data, tmp_path, no_page, kind, folder, options):
    assert main(['prepare', kind, str(shared_data / folder), str(tmp_path), *options.split()]) == 0
    assert check.check_set(tmp_path, tmp_path) == []


def test_quiet_on_generated_rooms(pristine, no_page):
    assert check.check_set(pristine, pristine) == []


def test_mmdet3ds_own_files(shared_data, tmp_path, no_page):
    for folder in ('sunrgbd-mmdet3d/demo/data/sunrgbd', 'kitti-mmdet3d/tests/data/kitti'):
        assert check.check_set(shared_data / folder, tmp_path) == []
    # The last row of this stub's matrix is (411, -27, -184), where K R has a unit vector.
    stub = check.check_set(shared_data / 'sunrgbd-mmdet3d/tests/data/sunrgbd', tmp_path)
    assert_only(stub, CAMERA, 'transposed')
