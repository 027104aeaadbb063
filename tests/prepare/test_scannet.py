"""ScanNet's scans and frames, on imitations, as mmdet3d, mmdet and pycocotools read them."""

import json

import numpy as np
import pytest
from mmdet.datasets import CocoDataset
from mmdet3d.datasets import ScanNetDataset
from pycocotools import mask as coco_mask

from pimae.cli import main
from pimae.io.infos import read_infos
from pimae.io.points import read_points
from pimae.io.scannet import read_label_table
from pimae.prepare.scannet2d import CLASSES
from tests.scannet_fixtures import (
    NYU40,
    instance_image,
    make_scan,
    scene_name,
    write_frames,
    write_metadata,
    write_raw_scans,
    write_votenet_arrays,
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'set'


def prepare(kind, source, out, *options):
    return main(['prepare', kind, str(source), str(out), *options])


def write_mmdet3d_arrays(root):
    folder = write_votenet_arrays(root) / 'scannet_train_detection_data'
    for path in list(folder.glob('*_bbox.npy')):
        path.rename(str(path).replace('_bbox', '_aligned_bbox'))
        alignment = np.eye(4)
        alignment[:3, 3] = 1, 2, 3
        np.save(str(path).replace('_bbox', '_axis_align_matrix'), alignment)
        vertices = str(path).replace('_bbox', '_vert')
        np.save(vertices, np.load(vertices) - (1, 2, 3, 0, 0, 0))
    return root


@pytest.mark.parametrize('write', [write_raw_scans, write_votenet_arrays, write_mmdet3d_arrays])
def test_mmdet3d_finds_the_room_that_each_layout_was_made_from(write, tmp_path, out):
    assert prepare('scannet', write(tmp_path / 'source'), out) == 0
    pipeline = [
        dict(type='mmdet3d.LoadPointsFromFile', coord_type='DEPTH', load_dim=6, use_dim=6),
        dict(type='mmdet3d.LoadAnnotations3D', with_mask_3d=True, with_seg_3d=True),
        dict(type='mmdet3d.GlobalAlignment', rotation_axis=2),
    ]
    assert len(ScanNetDataset(str(out), 'scannet_infos_train.pkl')) == 2
    dataset = ScanNetDataset(str(out), 'scannet_infos_val.pkl', pipeline=pipeline)
    scan = dataset.pipeline(dataset.get_data_info(0))

    points, numbers, objects = make_scan(2)
    np.testing.assert_allclose(scan['points'].tensor, points, atol=1e-4)
    np.testing.assert_array_equal(scan['pts_instance_mask'], numbers)
    assert scan['pts_semantic_mask'][::400].tolist() == [2, 1, 4, 5, 7, 39, 25, 5]
    names = [dataset.metainfo['classes'][label] for label in scan['gt_labels_3d']]
    assert names == ['bed', 'chair', 'table', 'garbagebin', 'chair']
    boxes = np.hstack([scan['gt_bboxes_3d'].gravity_center, scan['gt_bboxes_3d'].dims])
    np.testing.assert_allclose(boxes, [objects[i][1] for i in (2, 3, 4, 5, 7)], atol=1e-4)


def test_an_object_that_is_listed_twice_gets_one_box(tmp_path, out):
    source = write_raw_scans(tmp_path / 'source')
    path = next(source.rglob('scene0002_00.aggregation.json'))
    groups = json.loads(path.read_text())['segGroups']
    path.write_text(json.dumps({'segGroups': [*groups, {**groups[2], 'objectId': 8}]}))
    assert prepare('scannet', source, out) == 0
    instances = read_infos(out / 'scannet_infos_val.pkl')['data_list'][0]['instances']
    assert [one['bbox_label_3d'] for one in instances] == [2, 4, 17, 2, 1]


@pytest.mark.parametrize(
    'ending, spoil, cause',
    [
        ('_vh_clean_2.ply', lambda b: b[:2000], 'not a whole PLY file'),
        ('_vh_clean_2.0.010000.segs.json', lambda b: b'{"segIndices": [1]}', 'shape (3200,)'),
        ('.aggregation.json', lambda b: b.replace(b'"tv"', b'"yak"'), "no category 'yak'"),
        ('.aggregation.json', lambda b: b.replace(b'101', b'99'), 'segments that'),
        ('.aggregation.json', lambda b: b'[]', 'expected segGroups'),
        ('.txt', lambda b: b'colorHeight = 968', 'no axisAlignment'),
    ],
)
def test_a_damaged_scan_is_named_and_the_rest_kept(tmp_path, out, capsys, ending, spoil, cause):
    path = next(write_raw_scans(tmp_path / 'source').rglob(f'scene0001_00{ending}'))
    path.write_bytes(spoil(path.read_bytes()))
    assert prepare('scannet', tmp_path / 'source', out) == 1
    message = capsys.readouterr().err
    assert str(path) in message and cause in message
    assert len(read_infos(out / 'scannet_infos_train.pkl')['data_list']) == 1


def test_pickled_arrays_are_refused(tmp_path, out, capsys):
    path = next(write_votenet_arrays(tmp_path / 'source').rglob('scene0001_00_bbox.npy'))
    np.save(path, np.array([{}]))
    assert prepare('scannet', tmp_path / 'source', out) == 1
    assert f'{path}: not a .npy file of numbers' in capsys.readouterr().err


def test_the_split_lists_may_lie_elsewhere_and_must_not_overlap(tmp_path, out, capsys):
    source, lists = write_raw_scans(tmp_path / 'source') / 'scans', tmp_path / 'source/meta_data'
    assert prepare('scannet', source, out) == 1
    assert '--metadata' in capsys.readouterr().err
    (lists / 'scannetv2_val.txt').write_text('scene0001_00\n')
    assert prepare('scannet', source, out, '--metadata', str(lists)) == 1
    assert 'scene0001_00 is in another split too' in capsys.readouterr().err
    (lists / 'scannetv2_val.txt').write_text('scene0700_00\n')
    assert prepare('scannet', source, out, '--metadata', str(lists)) == 0
    printed = capsys.readouterr().out
    assert 'Only 2 of the 3 listed' in printed and 'such as scene0002_00' in printed


def test_the_label_table_as_a_spreadsheet_saves_it(tmp_path):
    write_metadata(tmp_path, 1, 1)
    path = tmp_path / 'scannetv2-labels.combined.tsv'
    text = 'Labels;;\n\n' + path.read_text().replace('\t', ' ; ').replace('raw_c', 'Raw_C') + ';;\n'
    path.write_text(text, encoding='utf-8-sig', newline='\r\n')
    assert read_label_table(path) == NYU40


def test_mmdet_reads_the_boxes_that_pycocotools_finds_in_the_masks(tmp_path, out, capsys):
    assert prepare('scannet2d', write_frames(tmp_path / 'source'), out) == 0
    assert '4 boxes kept; dropped 2 of under 1000 pixels' in capsys.readouterr().out
    for index, (split, size) in enumerate([('train', (242, 324)), ('val', (120, 160))]):
        dataset = CocoDataset(
            data_root=str(out),
            ann_file=f'scannet_{split}.coco.json',
            data_prefix=dict(img='sunrgbd_trainval/image'),
            metainfo=dict(classes=CLASSES),
            pipeline=[dict(type='mmcv.LoadImageFromFile')],
        )
        assert len(dataset) == 1 and dataset[0]['img'].shape[:2] == size
        document = json.loads((out / f'scannet_{split}.coco.json').read_text())
        assert document['images'][0]['file_name'] == f'{scene_name(index)}/color/000000.jpg'
        names = [CLASSES[one['bbox_label']] for one in dataset[0]['instances']]
        assert names == ['chair', 'otherfurniture']
        for one, value in zip(document['annotations'], (5002, 39004), strict=True):
            mask = coco_mask.encode(np.asfortranarray(instance_image(*size) == value, np.uint8))
            assert one['bbox'] == coco_mask.toBbox(mask).tolist()
            assert one['area'] == coco_mask.area(mask)


def test_every_frame_serves_pretraining_even_without_a_pose(tmp_path, out):
    prepare('scannet2d', write_frames(tmp_path / 'source'), out)
    infos = [read_infos(out / f'sunrgbd_infos_{split}.pkl') for split in ('train', 'val')]
    items = infos[0]['data_list'] + infos[1]['data_list']
    assert [item['levelling'] for item in items] == ['pose', 'pose', 'floor', 'pose']
    for item in items:
        points = read_points(out / 'points' / item['lidar_points']['lidar_path'])
        np.testing.assert_allclose(
            points[:, 2], -1.5, atol=0.002 if item['levelling'] == 'pose' else 0.02
        )
        image = item['images']['CAM0']
        u, _, depth = np.array(image['depth2img']) @ points[:, :3].T
        np.testing.assert_allclose(points[:, 3], (u / depth - 1) / (image['width'] - 1), atol=0.015)


def test_a_frame_without_its_instance_image_is_named(tmp_path, out, capsys):
    next(write_frames(tmp_path / 'source').rglob('scene0001_00/instance/000100.png')).unlink()
    assert prepare('scannet2d', tmp_path / 'source', out) == 1
    assert 'has no scene0001_00/instance/000100.png' in capsys.readouterr().err
