"""KITTI's frames, their augmentation, and the code that MonoDETR learns for their objects."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.bbox import bbox_project

from pimae.datasets.camera_transforms import WarpImage
from pimae.datasets.kitti import KittiDataset
from pimae.errors import UserError
from pimae.io.infos import encode_infos
from pimae.io.kitti import read_calibration, read_labels
from pimae.models.monocular import View

FOCAL = 721.5377 / 1242


def encode(camera, boxes, boxes_2d, shape=(375, 1242), **augment):
    frame = dict(
        img=np.zeros((*shape, 1), np.uint8), cam2img=camera, gt_bboxes=boxes_2d.astype('f')
    )
    frame = WarpImage((384, 1280), **augment)(frame)
    view = View(torch.tensor(frame['cam2img']).float()[None], 384, 1280, FOCAL)
    code, kept = view.encode(
        torch.tensor(boxes).float()[None], torch.tensor(frame['gt_bboxes'])[None]
    )
    return view, code, kept[0], frame['homography_matrix']


@pytest.fixture(scope='module')
def real_frames(shared_data):
    frames = []
    for path in sorted(shared_data.glob('kitti-object/training/label_2/*.txt')):
        labels = read_labels(path)
        real = labels['name'] != 'DontCare'
        boxes = np.column_stack([labels[key] for key in ('location', 'dimensions', 'rotation_y')])
        camera = read_calibration(path.parents[1] / 'calib' / path.name)['P2'][:3]
        frames.append((camera, boxes[real], labels['bbox'][real]))
    return frames


@pytest.mark.parametrize('flip', [0, 1])
@pytest.mark.parametrize('crop', [0, 1])
def test_every_real_label_comes_back_from_its_code(real_frames, flip, crop):
    np.random.seed(0)
    assert len(real_frames) == 16
    for camera, boxes, boxes_2d in real_frames * 3:
        view, code, _, warp = encode(camera, boxes, boxes_2d, flip=flip, crop=crop)
        decoded, decoded_2d = view.decode(code)
        np.testing.assert_allclose(decoded[0], boxes, atol=1e-4)
        np.testing.assert_allclose(
            bbox_project(decoded_2d[0], np.linalg.inv(warp)), boxes_2d, atol=1e-2
        )


def test_a_flip_gives_the_code_of_the_mirrored_world(real_frames):
    for camera, boxes, boxes_2d in real_frames:
        mirror = np.array([[-1, 0, 1241], [0, 1, 0], [0, 0, 1]]) @ camera * (-1, 1, 1, 1)
        others = boxes * (-1, 1, 1, 1, 1, 1, -1) + (0, 0, 0, 0, 0, 0, math.pi)
        others_2d = boxes_2d[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1241, 0, 1241, 0)
        flipped = encode(camera, boxes, boxes_2d, flip=1)[1]
        torch.testing.assert_close(flipped, encode(mirror, others, others_2d)[1], atol=1e-4, rtol=0)


def test_a_crop_scales_the_depth_and_may_lose_a_centre(real_frames):
    np.random.seed(1)
    camera, boxes, boxes_2d = real_frames[8]
    _, plain, kept, _ = encode(camera, boxes, boxes_2d)
    assert plain.depths[0].tolist() == pytest.approx(boxes[:, 2], abs=0.005) and kept.all()
    lost = 0
    for _ in range(12):
        _, code, kept, warp = encode(camera, boxes, boxes_2d, crop=1)
        crop_size = 1280 / 1242 / warp[1, 1]
        assert 0.9499 < crop_size < 1.0501
        torch.testing.assert_close(code.depths, plain.depths * crop_size)
        assert kept.equal(((code.centres[0] >= 0) & (code.centres[0] < 1)).all(1))
        lost += (~kept).sum()
    assert lost


@given(st.integers(0, 2**31), st.sampled_from([40, 100, 330]))
def test_pixels_follow_the_camera(seed, height):
    np.random.seed(seed)
    row, column = np.mgrid[:height, : 3 * height] / height
    spot = 250 * np.exp(-((column - 1.1) ** 2 + (row - 0.45) ** 2) * 100)
    frame = WarpImage((48, 144), flip=0.5, crop=0.5)(dict(img=spot, cam2img=np.eye(3, 4)))
    found = [np.average(index, weights=frame['img']) for index in np.mgrid[:48, :144][::-1]]
    assert found == pytest.approx(
        frame['cam2img'][:2] @ (1.1 * height, 0.45 * height, 1, 1), abs=0.06
    )


def test_distorted_colours_saturate():
    image = np.full((4, 4, 3), (300.0, -20, 7), np.float32)
    assert (WarpImage((4, 4))(dict(img=image, cam2img=np.eye(3, 4)))['img'] == (255, 0, 7)).all()


def test_targets_are_the_hard_cars_and_scoring_sees_everything(real_kitti):
    options = dict(data_root=str(real_kitti), ann_file='kitti_infos_val.pkl')
    cars = KittiDataset(dict(classes=['Car']), **options)
    frame = cars.get_data_info(5)
    assert frame['img_path'].endswith('training/image_2/000008.png')
    # Two more cars are wholly occluded.
    assert frame['gt_bboxes_3d'].tensor[:, 2].tolist() == pytest.approx([7.86, 14.44, 33.2, 19.96])
    assert frame['gt_bboxes'][0].tolist() == pytest.approx([334.85, 178.94, 624.5, 372.04])
    near = KittiDataset(dict(classes=['Cyclist', 'Car']), depth_range=(2, 15), **options)
    assert near.get_data_info(5)['gt_labels_3d'].tolist() == [1, 1]
    scored = KittiDataset(dict(classes=['Car']), test_mode=True, **options).get_data_info(5)
    assert scored['eval_ann_info']['name'].tolist() == ['Car'] * 6 + ['DontCare'] * 4
    with pytest.raises(UserError, match=r'kitti_infos_val\.pkl: has no class car, only'):
        KittiDataset(dict(classes=['car']), **options)


def test_mmdet3ds_own_info_file_opens_and_an_indoor_one_is_refused(shared_data, tmp_path):
    path = shared_data / 'kitti-mmdet3d/tests/data/kitti/kitti_infos_train.pkl'
    frame = KittiDataset(dict(classes=['Pedestrian']), ann_file=str(path)).get_data_info(0)
    assert frame['gt_bboxes_3d'].tensor[0, :3].tolist() == pytest.approx([1.84, 1.47, 8.41])
    path = tmp_path / 'rooms.pkl'
    path.write_bytes(encode_infos({'categories': {'bed': 0}}, [{'images': {'CAM0': {}}}]))
    with pytest.raises(UserError, match=r"no 'CAM2'\. `pimae prepare kitti`"):
        KittiDataset(dict(classes=['bed']), ann_file=str(path))
