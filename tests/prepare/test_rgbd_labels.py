import json

import numpy as np
import pytest

from pimae.io.infos import read_infos
from pimae.prepare.objects import image_box
from tests.prepare import scene
from tests.prepare.scene import CRATE, HEADER, items, pose, prepare, record


def row(frame, box=CRATE, name='crate'):
    return ','.join(map(str, [frame, name, *box]))


def label(tmp_path, rows, frame='cloud', frames=2):
    if not (tmp_path / 'in').exists():
        record(tmp_path / 'in', frames)
    (tmp_path / 'boxes.csv').write_text('\n'.join([HEADER, *rows]))
    options = ('--labels', tmp_path / 'boxes.csv', '--label-frame', frame)
    return prepare(tmp_path / 'in', tmp_path / 'out', *options)


def boxes(out, name='0000'):
    return np.array([instance['bbox_3d'] for instance in items(out)[name]['instances']])


def test_a_box_at_30_degrees_has_the_corners_worked_out_by_hand(tmp_path):
    from mmdet3d.structures import DepthInstance3DBoxes

    assert label(tmp_path, [row(0)]) == 0
    box = DepthInstance3DBoxes(boxes(tmp_path / 'out'), origin=(0.5, 0.5, 0.5))
    # (0.3, 3) +- 1 m along (cos 30, sin 30) +- 0.25 m along (-sin 30, cos 30)
    footprint = [(-0.691, 2.7165), (-0.441, 2.2835), (1.041, 3.7165), (1.291, 3.2835)]
    corners = np.unique(box.corners[0, :, :2].numpy().round(4), axis=0)
    np.testing.assert_allclose(corners, footprint, atol=1e-3)


def test_a_table_in_the_camera_frame_is_levelled_with_its_points(tmp_path):
    assert label(tmp_path, [row(0, [*CRATE[:3] @ pose(), *CRATE[3:]])], 'camera') == 0
    np.testing.assert_allclose(boxes(tmp_path / 'out'), [CRATE], atol=0.02)


def test_corners_in_the_frame_of_a_pitched_camera(tmp_path, capsys):
    source, folder = record(tmp_path / 'in', 1, roll=8), tmp_path / 'labels'
    folder.mkdir()
    crate = {'name': 'crate', 'vertices': (scene.crate_corners() @ pose(25, 8)).tolist()}
    (folder / '0000.json').write_text(json.dumps({'objects': [crate]}))
    assert prepare(source, tmp_path / 'out', '--labels', folder, '--label-frame', 'camera') == 0
    np.testing.assert_allclose(boxes(tmp_path / 'out'), [CRATE], atol=0.02)
    assert prepare(source, tmp_path / 'no', '--labels', folder, '--label-frame', 'cloud') == 1
    assert '0000.json, object 1: the box leans' in capsys.readouterr().err


def test_labelled_empty_and_unlabelled_frames_mix(tmp_path, capsys):
    rows = [row('color/0000.png', name='shelf'), row('0000'), '1,,,,,,,,', row('2.ply')]
    assert label(tmp_path, rows, frames=5) == 0
    out = tmp_path / 'out'
    found = {name: (item['labelled'], len(item['instances'])) for name, item in items(out).items()}
    expected = [(True, 2), (True, 0), (True, 1), (False, 0), (False, 0)]
    assert [found[name] for name in sorted(found)] == expected
    assert list(items(out, ['val'])) == ['0002']
    categories = read_infos(out / 'sunrgbd_infos_val.pkl')['metainfo']['categories']
    assert categories == {'crate': 0, 'shelf': 1}
    assert [box['bbox_label_3d'] for box in items(out)['0000']['instances']] == [1, 0]
    assert 'pre-training only (2): 0003, 0004' in capsys.readouterr().out


def test_a_box_out_of_view_is_named_and_its_row_can_be_mended(tmp_path, capsys):
    y_down = [0.3, -0.4, 3, *CRATE[3:]]
    assert label(tmp_path, [row(0), row(1, y_down), row('lab_7')]) == 1
    error = capsys.readouterr().err
    assert 'line 3: the box is out of view' in error and "no frame is called 'lab_7'" in error
    assert label(tmp_path, [row(0), row(1)]) == 0
    assert label(tmp_path, [row(0), row(1, CRATE + 0.1)]) == 1
    assert 'different set' in capsys.readouterr().err


def test_a_box_that_reaches_behind_the_camera_stays_on_its_side_of_the_image():
    camera = np.array([[100, 49.5, 0, 0], [0, 49.5, -100, 0], [0, 1, 0, 0]])
    beside = np.array([1, 1, 0, 1, 6, 1, 0])
    assert image_box(beside, camera, 100, 100) == pytest.approx([62.5, 0, 100, 100])
    assert image_box(beside - [0, 9, 0, 0, 0, 0, 0], camera, 100, 100) is None
