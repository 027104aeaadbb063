"""A wall behind a board, photographed by exact ray casting."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from pimae import apis
from pimae.cli import main
from pimae.errors import UserError
from pimae.io.camera import OPTICAL_TO_CLOUD, camera_from_depth2img
from pimae.io.images import read_color
from pimae.io.infos import read_infos
from pimae.io.ply import encode_ply
from pimae.io.points import read_points
from pimae.io.tanks import read_alignment, read_crop, read_log
from pimae.prepare.tanks import matching
from pimae.prepare.tanks.scan import Scan
from tests.completion.helpers import tiny_config

HEIGHT, WIDTH, FOCAL = 120, 200, 130
WALL, BOARD = (6, 4), (3, 0.6)  # each one's y, and half its side
EYES = [(-1.0, 0, 0.2), (0.2, -0.5, 0), (1.2, 0.3, -0.3)]
INTRINSICS = f'{FOCAL},{FOCAL},99.5,59.5'
CROP = dict(
    orthogonal_axis='Z',
    axis_min=-9,
    axis_max=9,
    bounding_polygon=[[-3, 0, 0], [3, 0, 0], [3, 9, 0], [-3, 9, 0]],
)


def paint(points):
    x, y, z = points.T
    return 0.5 + 0.4 * np.sin([3 * x + y, 2 * z + x * x / 2, 4 * z - y]).T


def cast(eye, directions):
    """The first hit of each ray."""
    board, wall = (eye + directions * (y - eye[1]) / directions[:, 1:2] for y, _ in (BOARD, WALL))
    return np.where(np.abs(board[:, ::2]).max(1, keepdims=True) < BOARD[1], board, wall)


def write_scene(root, name, poses=True):
    folder, rng = root / name, np.random.default_rng(0)
    (folder / 'images').mkdir(parents=True)
    points = np.vstack(
        [
            rng.uniform((-half, y, -half), (half, y, half), (int(2500 * half**2), 3))
            for y, half in (WALL, BOARD)
        ]
    )
    (folder / f'{name}.ply').write_bytes(encode_ply(np.hstack([points, paint(points)])))
    alignment, log = np.eye(4), []
    alignment[:3] = np.c_[2.5 * Rotation.from_rotvec([1, 2, -0.5]).as_matrix(), (4, -2, 7)]
    v, u = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
    rays = np.stack([u - 99.5, v - 59.5, np.full(len(u), FOCAL)], 1)
    for index, eye in enumerate(np.array(EYES)):
        pose = np.eye(4)
        pose[:3] = np.c_[Rotation.from_euler('z', eye[0] / 5).as_matrix() @ OPTICAL_TO_CLOUD, eye]
        color = paint(cast(eye, rays @ pose[:3, :3].T)).reshape(HEIGHT, WIDTH, 3)
        Image.fromarray((color * 255).astype('u1')).save(folder / f'images/{index + 1:06d}.png')
        pose = np.linalg.inv(alignment) @ pose
        pose[:3, :3] *= 2.5
        log += [f'{index} {index} 0', *(' '.join(map(str, row)) for row in pose.tolist())]
    if poses:
        (folder / f'{name}_COLMAP_SfM.log').write_text('\n'.join(log))
        np.savetxt(folder / f'{name}_trans.txt', alignment)
        (folder / f'{name}.json').write_text(json.dumps(CROP))
    return folder


def prepare(root, *options):
    return main(['prepare', 'tanks', str(root / 'source'), str(root / 'out'), *options])


def items(root, split):
    return read_infos(root / f'out/sunrgbd_infos_{split}.pkl')['data_list']


def test_each_photograph_gets_the_points_it_sees_and_scenes_stay_whole(tmp_path, capsys):
    for name in ('Barn', 'Truck'):
        write_scene(tmp_path / 'source', name)
    (tmp_path / 'source/Barn/Barn.json').rename(tmp_path / 'source/Barn.JSON')
    assert prepare(tmp_path) == 0
    assert 'Barn: focal length 0.649' in capsys.readouterr().out
    assert [item['scene'] for item in items(tmp_path, 'val')] == ['Truck'] * 3
    for item, eye in zip(items(tmp_path, 'train'), np.array(EYES), strict=True):
        cloud = read_points(tmp_path / 'out/points' / item['lidar_points']['lidar_path'])
        to_scan, image = np.array(item['to_scan']), item['images']['CAM0']
        points = cloud[:, :3] @ to_scan[:3, :3].T + to_scan[:3, 3]
        hidden = np.linalg.norm(cast(eye, points - eye) - points, axis=1) > 0.01
        assert hidden.mean() < 0.015  # With no test of occlusion it is 0.15.
        assert 2.9 < np.abs(points[:, 0]).max() <= 3.001
        assert len(np.unique(points[points[:, 1] < 4], axis=0)) > 0.95 * 900
        u, v, depth = camera_from_depth2img(image['depth2img'])[:, :3] @ cloud[:, :3].T
        u, v = np.rint([u / depth, v / depth]).astype(int)
        color = read_color(tmp_path / 'out/sunrgbd_trainval/image' / image['img_path'])
        for colors in (paint(points), cloud[:, 3:]):
            assert np.abs(color[v, u] / 255 - colors).mean() < 0.02
    assert prepare(tmp_path) == 0
    assert prepare(tmp_path, '--val', 'Barn') != 0  # a different set


def test_an_unregistered_photograph_is_left_out(tmp_path):
    log = write_scene(tmp_path / 'source', 'Barn') / 'Barn_COLMAP_SfM.log'
    log.write_text(log.read_text().replace('\n1 1 0\n', '\n1 -1 0\n'))
    assert prepare(tmp_path, '--intrinsics', INTRINSICS) == 0
    names = [item['lidar_points']['lidar_path'] for item in items(tmp_path, 'train')]
    assert names == ['Barn_000001.bin', 'Barn_000003.bin'] and not items(tmp_path, 'val')


def thumbnail(image):
    vector = np.array(Image.fromarray(image).resize((16, 9)), float).ravel()
    return (vector - vector.mean()) / np.linalg.norm(vector - vector.mean())


def test_without_poses_photographs_find_their_views_and_train_with_no_camera(tmp_path, monkeypatch):
    folder = write_scene(tmp_path / 'source', 'Barn', poses=False)
    monkeypatch.setattr(matching, 'load_embedder', lambda name: thumbnail)
    monkeypatch.setattr(matching, '_HEADINGS', 4)
    views = matching.survey(Scan.read(folder / 'Barn.ply', None), up_axis=2)[1:3]
    noise = np.random.default_rng(0).integers(256, size=(90, 160, 3), dtype='u1')
    for index, image in enumerate([*(image for _, image in views), noise], start=1):
        Image.fromarray(image // 2 + 30).resize((300, 168)).save(folder / f'images/{index:06d}.png')
    assert prepare(tmp_path) == 0
    for item, (pose, _) in zip(items(tmp_path, 'train'), views, strict=True):
        np.testing.assert_allclose(np.array(item['to_scan'])[:, 3], pose[:, 3])
        assert not item['posed'] and item['similarity'] > 0.9

    runner = apis.build_trainer(tiny_config(), data=tmp_path / 'out', work_dir=tmp_path, epochs=3)
    cameras = []
    runner.model.network.register_forward_pre_hook(lambda _, inputs: cameras.append(inputs[2]))
    runner.train()
    assert cameras == [None] * 3


def test_the_clip_loader_gives_clips_own_image_embedding(tmp_path):
    transformers = pytest.importorskip('transformers', reason='needs transformers (optional)')
    tower = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    config = transformers.CLIPConfig(text_config=tower, vision_config=tower, projection_dim=8)
    model, processor = transformers.CLIPModel(config).eval(), transformers.CLIPImageProcessor()
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    image = np.random.default_rng(0).integers(256, size=(90, 160, 3), dtype='u1')
    pixels = processor(images=image, return_tensors='pt')['pixel_values']
    expected = model(input_ids=pixels.new_ones(1, 2).long(), pixel_values=pixels).image_embeds[0]
    vector = matching.load_embedder(str(tmp_path))(image)
    np.testing.assert_allclose(vector, expected.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ('file', 'content', 'message'),
    [
        ('images/000002.png', None, '3 poses, but 2 photographs'),
        ('Barn_trans.txt', None, 'needs Barn_trans.txt'),
        ('Barn.ply', None, 'has no scan such as Barn.ply'),
        ('Barn_trans.txt', b'1 0 0 0\n0 2 0 0\n0 0 1 0\n0 0 0 1', 'not a rotation'),
        ('Barn_trans.txt', b'1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1', 'no focal length'),
        ('Barn_COLMAP_SfM.log', b'0 0 0\n1 0 0 0\n', 'pose 1: expected a line of three'),
        ('Barn.json', b'[]', 'not a crop file'),
        ('Barn.json', json.dumps(CROP | dict(axis_min=8)).encode(), '0 points inside its crop'),
        ('Barn.ply', encode_ply(np.ones((9, 6))), '9 points'),
        ('Barn.ply', encode_ply(np.ones((0, 6))), 'Barn.ply: '),
        ('Barn.ply', encode_ply(np.array([[np.nan, 0, 0, 0, 0, 0]])), 'not finite'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_faults_are_named(tmp_path, capsys, file, content, message):
    path = write_scene(tmp_path / 'source', 'Barn') / file
    path.unlink() if content is None else path.write_bytes(content)
    assert prepare(tmp_path) != 0
    assert message in capsys.readouterr().err


MATRIX = '0 -1 0 2\n1 0 0 3\n0 0 1 4\n0 0 0 1\n'
SCRAPS = ['', '0', '-1', 'nan', '1e999', '1e-320', '\n', ' ', ',', '[', ']', '"', 'null', 'é', '\0']


@pytest.mark.parametrize(
    ('read', 'text'),
    [(read_log, f'0 0 0\n{MATRIX}' * 2), (read_alignment, MATRIX), (read_crop, json.dumps(CROP))],
    ids=['log', 'alignment', 'crop'],
)
@settings(max_examples=80)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3), st.sampled_from(SCRAPS))))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, read, text, edits):
    for place, length, scrap in edits[:3]:
        place %= len(text)
        text = text[:place] + scrap + text[place + length :]
    path = tmp_path_factory.getbasetemp() / 'damaged'
    path.write_text(text, encoding='utf-8')
    with suppress(UserError):
        result = read(path)
        arrays = [result.polygon] if read is read_crop else result
        assert all(np.isfinite(array).all() for array in arrays if array is not None)


def test_the_crop_is_open3ds(tmp_path):
    open3d = pytest.importorskip('open3d', reason='needs Open3D', exc_type=ImportError)
    points = np.random.default_rng(0).uniform(-2, 2, (500, 3))
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    for axis in 'XYZ':
        fields = dict(class_name='SelectionPolygonVolume', version_major=1, version_minor=0)
        fields |= dict(orthogonal_axis=axis, axis_min=-1, axis_max=0.5)
        path = tmp_path / f'{axis}.json'
        path.write_text(json.dumps(fields | dict(bounding_polygon=(0.9 * points[:7]).tolist())))
        volume = open3d.visualization.read_selection_polygon_volume(str(path))
        expected = np.asarray(volume.crop_point_cloud(cloud).points)
        assert len(expected) and np.array_equal(points[read_crop(path).contains(points)], expected)


def test_the_toolboxs_own_logs(shared_data):
    logs = sorted((shared_data / 'tanks-and-temples').rglob('*.log'))
    assert [len(read_log(path)) for path in logs] == [410, 263, 151]
    np.testing.assert_array_equal(read_log(logs[0])[0], np.loadtxt(logs[0], skiprows=1, max_rows=4))
    with pytest.raises(UserError, match='expected a 4x4'):
        read_alignment(logs[0])
