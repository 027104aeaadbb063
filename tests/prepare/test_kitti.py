"""KITTI without LiDAR, against mmdet3d's own info files and its data set class."""

import numpy as np
import pytest
from mmdet3d.datasets import KittiDataset

from pimae.cli import main
from pimae.io.infos import read_infos
from tests.kitti_fixtures import LABELS, write_kitti


def prepare(source, out):
    return main(['prepare', 'kitti', str(source), str(out)])


def items(out, split):
    return read_infos(out / f'kitti_infos_{split}.pkl')['data_list']


def assert_contains(ours, theirs):
    if isinstance(theirs, dict):
        for key in theirs.keys() - {'num_lidar_pts', 'sample_id'}:
            assert_contains(ours[key], theirs[key])
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_contains(*pair)
    elif isinstance(theirs, str):
        assert ours == theirs
    else:
        assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-4)


def test_real_frames_equal_mmdet3ds_info_files(shared_data, tmp_path, capsys):
    assert prepare(shared_data / 'kitti-object', tmp_path) == 0
    assert 'Only 16 of the 7481 listed frames' in capsys.readouterr().out
    ours = {item['sample_idx']: item for item in items(tmp_path, 'trainval')}
    stock = read_infos(shared_data / 'kitti-mmdet3d/tests/data/kitti/kitti_infos_train.pkl')
    assert (
        read_infos(tmp_path / 'kitti_infos_val.pkl')['metainfo'].items()
        >= stock['metainfo'].items()
    )
    assert_contains(ours[0], stock['data_list'][0])
    demo = read_infos(shared_data / 'kitti-mmdet3d/demo/data/kitti/000008.pkl')
    assert_contains(ours[8], demo['data_list'][0])


@pytest.mark.parametrize('load_type', ['frame_based', 'fov_image_based'])
def test_mmdet3d_loads_a_subset_that_has_only_a_camera(tmp_path, load_type):
    out = tmp_path / 'set'
    assert prepare(write_kitti(tmp_path / 'source'), out) == 0
    assert [len(items(out, split)) for split in ('train', 'val', 'trainval', 'test')] == [
        1,
        1,
        2,
        1,
    ]
    dataset = KittiDataset(
        str(out),
        'kitti_infos_val.pkl',
        data_prefix=dict(img='training/image_2'),
        modality=dict(use_lidar=False, use_camera=True),
        box_type_3d='Camera',
        load_type=load_type,
        pipeline=[dict(type='mmdet3d.LoadImageFromFileMono3D')],
        test_mode=True,
    )
    frame = dataset[0]
    truth = frame['eval_ann_info']
    assert frame['img'].shape == (38, 124, 3)
    assert [dataset.metainfo['classes'][label] for label in truth['gt_labels_3d']] == ['Car']
    corners = truth['gt_bboxes_3d'].corners[0].numpy()
    np.testing.assert_allclose([corners.min(0), corners.max(0)], [(0, 0, 19), (4, 1.5, 21)])
    np.testing.assert_allclose(truth['gt_bboxes'], [(62.29, 19, 83.37, 26.89)], atol=0.01)
    np.testing.assert_allclose(truth['centers_2d'], [(72.3, 22.75)], atol=1e-4)


def test_files_as_people_save_them_read_the_same(tmp_path):
    source = write_kitti(tmp_path / 'KITTI données')
    prepare(source, tmp_path / 'plain')
    for path in list(source.rglob('*.*')):
        if path.suffix == '.txt':
            text = path.read_text().lower() if 'label' in path.parent.name else path.read_text()
            text = 'title\n' + text.replace('.', ',').replace(' ', ';') + '\n\n'
            path.write_text(text, encoding='utf-8-sig', newline='\r\n')
        path.rename(path.with_suffix(path.suffix.upper()))
        path.with_name(f'._{path.name}').write_bytes(b'\0')
    assert prepare(source, tmp_path / 'set') == 0
    assert items(tmp_path / 'set', 'trainval') == items(tmp_path / 'plain', 'trainval')


@pytest.mark.parametrize(
    'name, text, cause',
    [
        ('training/label_2/000001.txt', LABELS.replace('Car ', 'Cra '), "'Cra' is none of"),
        ('training/label_2/000001.txt', LABELS[:40], 'line 1: expected a class and 14 numbers'),
        ('training/label_2/000001.txt', LABELS.replace('20.00', 'nan'), 'not finite'),
        ('training/calib/000001.txt', 'P2: 100 0 0 0 0 100 0 0 62 19 1 0', 'transposed'),
        ('training/calib/000001.txt', 'P2: 200 0 124 0 0 200 38 0 0 0 1 0', 'another resolution'),
        ('training/calib/000001.txt', '', 'has no line "P2'),
        ('training/image_2/000001.png', '', 'not an image'),
        ('ImageSets/val.txt', '000001\n0x2', "line 2: '0x2' is not the name of a frame"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, capsys, name, text, cause):
    (write_kitti(tmp_path / 'source') / name).write_text(text)
    assert prepare(tmp_path / 'source', tmp_path / 'set') == 1
    message = capsys.readouterr().err
    assert name in message and cause in message
