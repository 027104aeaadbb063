import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pimae import UserError
from pimae.io.labels import read_labels

HEADER = 'frame,class,x,y,z,length,width,height,yaw'
ROW = '007,café table,0.5,3,-1.25,2,0.5,0.8,0.5'
TABLE = f'{HEADER}\n{ROW}\n'
EDGES = Rotation.from_euler('z', 0.5).apply(np.diag([2, 0.5, 0.8]))


def read(folder, text):
    (folder / 'boxes.csv').write_bytes(text.encode())
    return read_labels(folder / 'boxes.csv')


def write_label_cloud(folder, form, **rotations):
    box = {
        'name': 'cart',
        'centroid': {'x': 0.5, 'y': 3, 'z': -1.25},
        'dimensions': {'length': 2, 'width': 0.5, 'height': 0.8},
        'rotations': {'x': 0, 'y': 0} | rotations,
    }
    (folder / '007.json').write_text(json.dumps({'filename': '007.ply', 'objects': [box]}))
    if form:
        (folder / '_classes.json').write_text(json.dumps({'format': form}))


@pytest.mark.parametrize(
    'text',
    [
        TABLE,
        '\ufeff' + TABLE.replace('\n', '\r\n\r\n'),
        TABLE.replace(',', ';').replace('.', ','),
        TABLE.replace(',', '\t').replace('-', '\N{MINUS SIGN}'),
        TABLE.replace(',', ' , ').replace('é', 'e\u0301'),
        f'Boxes, second pass\n,,,\n{TABLE},,,,,,,,\n{HEADER}\n',
        f'Note,{HEADER.title()},\n"a, b",{ROW},\n',
        TABLE.replace('x,', 'x (m),').replace('yaw', 'yaw [rad]').replace(',3,', ',"3,0",'),
        f'{HEADER} (deg)\n{ROW[:-3]}{np.degrees(0.5)}',
    ],
)
def test_forms_of_one_table(tmp_path, text):
    ((frame, (box,)),) = read(tmp_path, text).items()
    assert (frame, box.name, box.centre.tolist()) == ('007', 'café table', [0.5, 3, -1.25])
    np.testing.assert_allclose(box.edges, EDGES, atol=1e-12)


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        (ROW, 'no header'),
        (TABLE.replace('x,', 'x (cm),'), 'no header with the columns x$'),
        (f'{HEADER},x\n{ROW},1', 'two columns are named x'),
        (HEADER, 'no boxes'),
        (f'{HEADER}\n{ROW[:-3]}30', 'line 2: yaw 30 is not radians'),
        (f'{HEADER}\n{ROW[:-4]}', 'line 2, yaw: expected a number'),
        (TABLE.replace('.', ','), 'line 2: more cells'),
        (TABLE.replace('007', ''), 'line 2: names no frame'),
        (TABLE.replace('café table', ''), 'class name is empty'),
        (TABLE.replace(',2,', ',0,'), 'must be positive'),
        (TABLE.replace(',2,', ',-2,'), 'must be positive'),
        (TABLE.replace(',3,', ',NaN,'), 'line 2, y: nan'),
        (TABLE.replace(',3,', ',3000,'), 'in metres'),
        (TABLE + ROW.replace(' ', '_'), 'is spelled'),
        (TABLE + ROW.upper(), "line 3: 'CAFÉ TABLE' is spelled 'café table'"),
        pytest.param(TABLE + f'{ROW}\n' * 256, 'limit of 256 boxes', id='many'),
    ],
)
def test_faulty_tables_are_refused_with_the_line(tmp_path, text, cause):
    with pytest.raises(UserError, match=f'boxes.csv.*{cause}'):
        read(tmp_path, text)


@pytest.mark.parametrize(('form', 'scale'), [('centroid_rel', 1), ('centroid_abs', 180 / np.pi)])
def test_label_cloud_angles(tmp_path, form, scale):
    write_label_cloud(tmp_path, form, x=0.1 * scale, y=0.2 * scale, z=0.5 * scale)
    (tmp_path / '008.json').write_text('{"objects": []}')
    frames = read_labels(tmp_path)
    expected = Rotation.from_euler('xyz', [0.1, 0.2, 0.5]).apply(np.diag([2, 0.5, 0.8]))
    np.testing.assert_allclose(frames['007'][0].edges, expected, atol=1e-12)
    assert frames['007'][0].centre.tolist() == [0.5, 3, -1.25] and frames['008'] == []


def test_label_cloud_faults(tmp_path):
    with pytest.raises(UserError, match='no labelCloud files'):
        read_labels(tmp_path)
    write_label_cloud(tmp_path, None, z=3)
    with pytest.raises(UserError, match='_classes.json: must give the format'):
        read_labels(tmp_path)
    corners = [[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)]
    (tmp_path / '007.json').write_text(
        json.dumps({'objects': [{'name': 'a', 'vertices': corners}]})
    )
    with pytest.raises(UserError, match="007.json, object 1: .* labelCloud's order"):
        read_labels(tmp_path)
