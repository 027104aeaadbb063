"""SUN RGB-D from its release and from MATLAB's output, against MATLAB and mmdet3d."""

import shutil

import numpy as np
import pytest
from mmdet3d.datasets import SUNRGBDDataset
from PIL import Image
from scipy.io import loadmat, savemat
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pimae.cli import main
from pimae.io.infos import read_infos
from pimae.io.points import read_points
from pimae.prepare import sunrgbd
from pimae.prepare.rooms.scene import CLASSES

FOLDERS = (
    'kv2/kinect2data/000002-resize',
    'kv1/NYUdata/NYU0001',
    'xtion/sun3ddata/hotel/scan1/0005474',
    'realsense/sa/0005474',
)
K = np.array([[50.0, 0, 33], [0, 52, 24], [0, 0, 1]])
TILT = Rotation.from_euler('xy', (-12, 3), degrees=True).as_matrix()


def structs(rows):
    """A 1 x N MATLAB struct array, or the empty matrix that stands for none."""
    if not rows:
        return np.zeros((0, 0))
    array = np.empty((1, len(rows)), [(key, object) for key in rows[0]])
    for index, row in enumerate(rows):
        array[0, index] = tuple(row.values())
    return array


def box_3d(name, centroid=(0, 3, -0.5), coeffs=(0.25, -1, 0.4), degrees=30):
    heading = (np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0)
    basis = np.array([(heading[1], -heading[0], 0), heading, (0, 0, 1)])
    fields = {'basis': basis, 'coeffs': coeffs, 'centroid': centroid, 'classname': name}
    return {**fields, 'sequenceName': 'SUNRGBD', 'orientation': heading, 'label': []}


def box_2d(name, xywh=(200, 10, 100, 20)):
    return {'objid': 1, 'gtBb2D': np.array(xywh, np.uint8), 'classname': name, 'has3dbox': True}


def write_metadata(root, frames, prefix='/n/fs/sun3d/data/SUNRGBD/'):
    """The toolbox's files for (folder, K, Rtilt, 3D boxes, 2D boxes) frames. The first is val."""
    v2, flat, v1 = [], [], []
    for folder, intrinsics, tilt, boxes, outlines in frames:
        paths = {
            'depthpath': f'{prefix}{folder}//depth/d_abs.png',
            'rgbpath': f'{prefix}{folder}//image/c.jpg',
        }
        common = {'sequenceName': f'SUNRGBD/{folder}', 'Rtilt': tilt, 'K': intrinsics, **paths}
        v2.append({**common, 'groundtruth3DBB': structs(boxes)})
        flat.append({'groundtruth2DBB': structs(outlines), **paths})
        moved = [{'gtBb2D': [], **box, 'centroid': np.add(box['centroid'], 0.1)} for box in boxes]
        v1.append({'groundtruth3DBB': structs(moved), **common, **flat[-1]})
    toolbox = root / 'SUNRGBDtoolbox'
    for folder in ('Metadata', 'traintestSUNRGBD'):
        (toolbox / folder).mkdir(parents=True, exist_ok=True)
    savemat(root / 'SUNRGBDMeta3DBB_v2.mat', {'SUNRGBDMeta': structs(v2)})
    savemat(root / 'SUNRGBDMeta2DBB_v2.mat', {'SUNRGBDMeta2DBB': structs(flat)})
    savemat(toolbox / 'Metadata/SUNRGBDMeta.mat', {'SUNRGBDMeta': structs(v1)})
    cells = np.array([f'/data1/SUNRGBD/{f[0]}' + '/' * (i % 2) for i, f in enumerate(frames)], 'O')
    savemat(
        toolbox / 'traintestSUNRGBD/allsplit.mat', {'alltest': cells[:1], 'alltrain': cells[1:]}
    )


def frame_files(root, folder):
    files = root / 'SUNRGBD' / folder / 'image/c.jpg', root / 'SUNRGBD' / folder / 'depth/d_abs.png'
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    return files


def write_release(root, prefix='/n/fs/sun3d/data/SUNRGBD/', first_camera=(K, TILT)):
    objects = [
        ([box_3d('bed')], [box_2d('bed')]),
        ([], []),
        ([box_3d(n) for n in ('sofa', 'lamp', 'chair')], [box_2d('sofa'), box_2d('lamp')]),
        ([box_3d(n) for n in ('desk', 'table', 'chair')], [*map(box_2d, ('desk', 'tv', 'chair'))]),
    ]
    cameras = [first_camera] + [(K, TILT)] * 3
    for index, folder in enumerate(FOLDERS):
        image, depth = frame_files(root, folder)
        Image.new('RGB', (64, 48), (60 * index, 90, 30)).save(image)
        Image.fromarray(np.full((48, 64), 3000 << 3, np.uint16)).save(depth)
    frames = zip(FOLDERS, cameras, objects, strict=True)
    write_metadata(root, [(folder, *camera, *boxes) for folder, camera, boxes in frames], prefix)
    return root


@pytest.fixture
def release(tmp_path):
    return write_release(tmp_path / 'release')


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'set'


@pytest.fixture
def trainval(tmp_path):
    root = tmp_path / 'sunrgbd_trainval'
    for folder in ('image', 'depth', 'calib', 'label'):
        (root / folder).mkdir(parents=True)
    for name in ('000001', '000002'):
        Image.new('RGB', (64, 48)).save(root / f'image/{name}.jpg')
        savemat(root / f'depth/{name}.mat', {'instance': np.ones((9, 6), np.float32)})
        np.savetxt(root / f'calib/{name}.txt', [TILT.T.ravel(), K.T.ravel()])
        (root / f'label/{name}.txt').write_text('bed 1 2 3 4 0.5 3 -0.5 0.25 1 0.4 0 1\n')
    (root / 'train_data_idx.txt').write_text('2\n')
    (root / 'val_data_idx.txt').write_text('1\n')
    return root


def prepare(source, out, *options):
    return main(['prepare', 'sunrgbd', str(source), str(out), *options])


def infos(out, split='val'):
    return read_infos(out / f'sunrgbd_infos_{split}.pkl')


def items(out):
    return infos(out)['data_list'] + infos(out, 'train')['data_list']


def names(out):
    return [[CLASSES[one['bbox_label_3d']] for one in item['instances']] for item in items(out)]


def test_all_four_sensors_load_in_mmdet3d_with_hand_computed_corners(release, out):
    assert prepare(release, out) == 0
    pipeline = [
        dict(type='mmdet3d.LoadPointsFromFile', coord_type='DEPTH', load_dim=6, use_dim=3),
        dict(type='mmcv.LoadImageFromFile'),
    ]
    modality = dict(use_lidar=True, use_camera=True)
    assert len(SUNRGBDDataset(str(out), 'sunrgbd_infos_train.pkl', filter_empty_gt=False)) == 3
    dataset = SUNRGBDDataset(str(out), 'sunrgbd_infos_val.pkl', modality=modality, test_mode=True)
    assert dataset.metainfo['classes'] == CLASSES
    frame = type(dataset.pipeline)(pipeline)(dataset.get_data_info(0))
    assert frame['img'].shape == (48, 64, 3) and len(frame['points']) == 50_000

    # 2 x 0.5 m at 30 degrees, from z = -0.9 to -0.1.
    flat = [(0.741, 3.7165), (0.991, 3.2835), (-0.741, 2.2835), (-0.991, 2.7165)]
    corners = frame['eval_ann_info']['gt_bboxes_3d'].corners[0].numpy()
    assert KDTree(corners).query([(*xy, z) for xy in flat for z in (-0.9, -0.1)])[0].max() < 1e-3
    assert frame['eval_ann_info']['gt_bboxes'].tolist() == [[200, 10, 300, 30]]

    # The top left pixel is (1, 1) to the toolbox.
    top_left = TILT @ (3 * (1 - 33) / 50, 3, -3 * (1 - 24) / 52)
    assert KDTree(frame['points'].coord.numpy()).query(top_left)[0] < 1e-6


def test_the_benchmark_loses_a_frames_boxes_from_its_first_unpaired_one(release, out, capsys):
    prepare(release, out)
    assert names(out) == [['bed'], [], ['sofa'], ['desk']]
    printed = capsys.readouterr().out
    assert 'labels v2: 3 boxes kept' in printed
    assert 'dropped 1 of other classes' in printed and "dropped 3 that the benchmark's" in printed


def test_all_boxes_keeps_them_and_projects_their_2d_boxes(release, out):
    prepare(release, out, '--all-boxes')
    assert names(out) == [['bed'], [], ['sofa', 'chair'], ['desk', 'table', 'chair']]
    x1, y1, x2, y2 = items(out)[2]['instances'][1]['bbox']
    assert 0 < x1 < 33 < x2 < 64 and 0 < y1 < y2 < 48


def test_v1_labels_differ_are_recorded_and_never_replace_v2(release, out, capsys):
    assert prepare(release, out, '--labels', 'v1') == 0
    assert infos(out)['metainfo']['recipe']['labels'] == 'v1'
    assert items(out)[0]['instances'][0]['bbox_3d'][:3] == pytest.approx([0.1, 3.1, -0.4])
    assert names(out)[2:] == [['sofa'], ['desk', 'table', 'chair']]  # v1 pairs without names
    assert prepare(release, out) == 1
    assert 'different set (its labels' in capsys.readouterr().err


def test_a_bad_frame_is_named_and_a_second_run_converts_only_that(release, out, capsys):
    depth = frame_files(release, FOLDERS[2])[1]
    whole = depth.read_bytes()
    depth.write_bytes(whole[:60])
    assert prepare(release, out) == 1
    assert f'frame 000003: {depth}' in capsys.readouterr().err
    assert len(items(out)) == 3 and not list(out.rglob('*000003*'))
    written = (out / 'points/000001.bin').stat().st_mtime_ns
    depth.write_bytes(whole)
    assert prepare(release, out) == 0
    assert len(items(out)) == 4 and (out / 'points/000001.bin').stat().st_mtime_ns == written


def test_an_interrupted_run_continues(release, out, tmp_path, monkeypatch):
    def interrupt(name, *arguments, original=sunrgbd._back_project):
        if name == '000003':
            raise KeyboardInterrupt
        return original(name, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sunrgbd, '_back_project', interrupt)
        assert prepare(release, out) == 130
    assert not list(out.glob('*.pkl'))
    assert prepare(release, out) == prepare(release, tmp_path / 'unbroken') == 0
    assert items(out) == items(tmp_path / 'unbroken')


def test_an_absent_frame_is_a_fault_unless_a_subset_is_asked_for(release, out, capsys):
    shutil.rmtree(release / 'SUNRGBD/kv1')
    assert prepare(release, out) == 1
    assert 'frame 000002' in capsys.readouterr().err
    assert prepare(release, out, '--subset') == 0
    assert 'Only 3 of the 4 listed frames' in capsys.readouterr().out


@pytest.mark.parametrize('prefix', ['', '/home/someone/kv2/long//SUNRGBD//', 'D:\\data\\SUNRGBD\\'])
def test_paths_are_resolved_by_their_structure(release, out, tmp_path, prefix):
    moved = write_release(tmp_path / 'mes données/realsense/OFFICIAL SUNRGBD', prefix)
    image = frame_files(moved, FOLDERS[0])[0]
    image.rename(image.with_suffix('.JPG'))
    (image.parent / '._c.jpg').write_bytes(b'\0')
    (moved / 'SUNRGBD').rename(moved.parent / 'frames')
    assert prepare(moved.parent / 'frames', out, '--metadata', str(moved)) == 0
    prepare(release, tmp_path / 'plain')
    assert items(out) == items(tmp_path / 'plain')


@pytest.mark.parametrize(
    'camera, cause',
    [
        ((K.T, TILT), 'transposed'),
        ((TILT, TILT), 'a rotation, not an intrinsic matrix'),
        ((K * [[2], [2], [1]], TILT), 'another resolution'),
        ((K, K), 'Rtilt is not a rotation'),
    ],
)
def test_an_impossible_camera_is_refused_with_the_reason(tmp_path, out, capsys, camera, cause):
    assert prepare(write_release(tmp_path / 'release', first_camera=camera), out) == 1
    message = capsys.readouterr().err
    assert cause in message and 'SUNRGBDMeta3DBB_v2.mat, frame 1' in message


@pytest.mark.parametrize(
    'name, content, cause',
    [
        ('SUNRGBDMeta2DBB_v2.mat', None, 'has no SUNRGBDMeta2DBB_v2.mat'),
        ('SUNRGBDMeta3DBB_v2.mat', b'<html>404</html>', 'not a whole MATLAB file'),
        ('SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat', None, 'has no allsplit.mat'),
    ],
)
def test_missing_or_damaged_metadata_stops_at_once(release, out, capsys, name, content, cause):
    (release / name).write_bytes(content) if content else (release / name).unlink()
    assert prepare(release, out) == 1
    assert cause in capsys.readouterr().err and not out.exists()


def test_no_frames_is_an_error(tmp_path, out, capsys):
    (tmp_path / 'empty').mkdir()
    assert prepare(tmp_path / 'empty', out) == 1
    assert 'holds neither' in capsys.readouterr().err


def test_a_missing_label_file_is_named_and_pretraining_needs_none(trainval, out, tmp_path, capsys):
    assert prepare(trainval, out, '--labels', 'v1') == 1
    assert 'has no label_v1/' in capsys.readouterr().err
    (trainval / 'label/000002.txt').unlink()
    assert prepare(trainval, out) == 1
    assert 'has no label/000002.txt' in capsys.readouterr().err
    shutil.rmtree(trainval / 'label')
    assert prepare(trainval, tmp_path / 'bare') == 0
    assert 'pre-training only' in capsys.readouterr().out
    assert [item['labelled'] for item in items(tmp_path / 'bare')] == [False, False]


def test_text_files_as_windows_saves_them_read_the_same(trainval, out, tmp_path):
    prepare(trainval, tmp_path / 'plain')
    for path in trainval.rglob('*.txt'):
        text = path.read_text().replace('.', ',').replace(' ', ';').replace('\n', '\r\n\r\n')
        path.write_text('title\r\n' + text, encoding='utf-8-sig', newline='')
    assert prepare(trainval, out) == 0
    assert items(out) == items(tmp_path / 'plain')


def test_bad_numbers_name_their_file(trainval, out, capsys):
    savemat(trainval / 'depth/000001.mat', {'instance': np.full((9, 6), np.nan)})
    (trainval / 'label/000002.txt').write_text('bed 1 2 3 4 0.5 3\n')
    assert prepare(trainval, out) == 1
    message = capsys.readouterr().err
    assert '000001.mat: holds numbers that are not finite' in message
    assert '000002.txt, line 1: expected a class and 12 numbers' in message


def test_real_depth_images_give_matlabs_clouds_to_a_tenth_of_a_millimetre(shared_data, tmp_path):
    matlab, root = shared_data / 'sunrgbd-votenet/sunrgbd_trainval', tmp_path / 'release'
    bed = box_3d(
        'bed',
        (1.047307, 4.168696, -0.246859),
        (0.943792, 1.151035, 0.984807),
        np.degrees(np.arctan2(-0.992216, -0.124529)),
    )
    frames = []
    for number in range(1, 5):
        image, depth = frame_files(root, f'kv2/kinect2data/{number}')
        shutil.copyfile(shared_data / f'sunrgbd-kv2/color/{number:04d}.png', image)
        shutil.copyfile(shared_data / f'sunrgbd-kv2/depth/{number:06d}.png', depth)
        tilt, intrinsics = np.loadtxt(matlab / f'calib/{number:06d}.txt').reshape(2, 3, 3)
        frames.append((f'kv2/kinect2data/{number}', intrinsics.T, tilt.T, [bed], [box_2d('bed')]))
    write_metadata(root, frames)
    assert prepare(root, tmp_path / 'ours') == prepare(matlab, tmp_path / 'theirs') == 0

    for number in range(1, 5):
        cloud = loadmat(matlab / f'depth/{number:06d}.mat')['instance']
        points = read_points(tmp_path / f'ours/points/{number:06d}.bin')
        distances, nearest = KDTree(cloud[:, :3], balanced_tree=False).query(points[:, :3])
        assert distances.max() < 1e-4 and len(set(nearest)) == 50_000
        assert abs(cloud[nearest, 3:] - points[:, 3:]).mean() < 0.5 / 255
    depth2img = [
        (523.289, 368.832, 61.047),
        (109.560, 197.405, -547.378),
        (0.01259, 0.99223, -0.12377),
    ]
    theirs = infos(tmp_path / 'theirs', 'train')['data_list'][0]
    for item in (items(tmp_path / 'ours')[0], theirs):
        np.testing.assert_allclose(item['images']['CAM0']['depth2img'], depth2img, atol=0.01)
        expected = (1.047307, 4.168696, -0.246859, 2.30207, 1.88758, 1.96961, -1.6956)
        np.testing.assert_allclose(item['instances'][0]['bbox_3d'], expected, atol=1e-4)
    stock = read_infos(shared_data / 'sunrgbd-mmdet3d/tests/data/sunrgbd/sunrgbd_infos.pkl')
    for ours, one in zip(theirs['instances'], stock['data_list'][0]['instances'], strict=True):
        assert ours.keys() == one.keys()
        np.testing.assert_allclose(np.hstack([*map(ours.get, one)]), np.hstack([*one.values()]))


def test_real_raw_frames_without_metadata_are_split_and_levelled(shared_data, out):
    assert prepare(shared_data / 'sunrgbd-raw', out) == 0
    kv2, kv1 = items(out)
    assert [item['images']['CAM0']['width'] for item in (kv2, kv1)] == [730, 561]
    heights = read_points(out / 'points' / kv2['lidar_points']['lidar_path'])[:, 2]
    assert np.histogram(heights, np.arange(-3, 3, 0.03))[0].max() > 0.28 * len(heights)
