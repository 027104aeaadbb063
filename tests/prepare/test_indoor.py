from pathlib import Path

import numpy as np
import pytest

from pimae.io.camera import camera_from_depth2img
from pimae.io.images import read_color
from pimae.io.infos import read_infos
from pimae.io.points import read_points
from pimae.prepare.indoor import sample_indices
from tests.prepare.scene import CRATE, FLOOR, HEADER, cloud, prepare, record

VERSION_1 = Path(__file__).parents[1] / 'fixtures' / 'set_v1'


@pytest.mark.parametrize('count', [1, 700, 50_000, 300_000])
def test_sampling_is_seeded_shuffled_and_repeats_only_when_it_must(count):
    chosen = sample_indices(count, 'a')
    assert len(chosen) == 50_000 and len(set(chosen)) == min(count, 50_000)
    assert (chosen == sample_indices(count, 'a')).all()
    if count > 1:
        assert (chosen != sample_indices(count, 'b')).any()
        assert chosen[:300].mean() == pytest.approx(count / 2, rel=0.15)


def test_stock_mmdet3d_reads_a_set(tmp_path):
    from mmdet3d.datasets import SUNRGBDDataset
    from mmdet3d.datasets.transforms import LoadAnnotations3D, LoadPointsFromFile
    from mmdet3d.structures import points_cam2img

    out, table = tmp_path / 'out', tmp_path / 'labels.csv'
    table.write_text(f'{HEADER}\n0,bed,{",".join(map(str, CRATE))}')
    assert prepare(record(tmp_path / 'in'), out, '--labels', table, '--label-frame', 'cloud') == 0
    pipeline = [
        LoadPointsFromFile('DEPTH', load_dim=6, use_dim=6),
        dict(type='mmcv.LoadImageFromFile'),
        LoadAnnotations3D(with_bbox=True, with_label=True),
    ]
    dataset = SUNRGBDDataset(str(out), 'sunrgbd_infos_train.pkl', pipeline=pipeline)
    sample = dataset.pipeline(dataset.get_data_info(0))
    points = sample['points'].tensor.numpy()
    np.testing.assert_array_equal(points, cloud(out))
    assert len(dataset) == 2 and sample['gt_labels_3d'].tolist() == [0]
    assert sample['gt_bboxes_3d'].corners[0, :, 2].min() == pytest.approx(FLOOR)
    columns, rows = np.rint(points_cam2img(points[:, :3], sample['depth2img']) - 1).astype(int).T
    np.testing.assert_allclose(sample['img'][rows, columns, ::-1] / 255, points[:, 3:], atol=1e-6)
    corners = points_cam2img(sample['gt_bboxes_3d'].corners[0].numpy(), sample['depth2img']) - 0.5
    np.testing.assert_allclose(
        sample['gt_bboxes'][0], [*corners.min(0), *corners.max(0)], atol=0.01
    )


def test_a_set_of_format_version_1_opens():
    """The fixture is never regenerated: a new version gets a fixture of its own."""
    infos = read_infos(VERSION_1 / 'sunrgbd_infos_train.pkl')
    assert infos['metainfo']['categories'] == {'crate': 0}
    assert read_infos(VERSION_1 / 'sunrgbd_infos_val.pkl')['data_list'] == []
    (item,) = infos['data_list']
    np.testing.assert_allclose(item['instances'][0]['bbox_3d'], CRATE)
    view = item['images']['CAM0']
    image = read_color(VERSION_1 / 'sunrgbd_trainval/image' / view['img_path'])
    points = read_points(VERSION_1 / 'points' / item['lidar_points']['lidar_path'])
    seen = points[:, :3] @ camera_from_depth2img(view['depth2img'])[:, :3].T
    columns, rows = np.rint(seen[:, :2] / seen[:, 2:]).astype(int).T
    np.testing.assert_allclose(image[rows, columns] / 255, points[:, 3:], atol=1e-6)
