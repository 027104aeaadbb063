import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet3d.structures import DepthInstance3DBoxes, DepthPoints
from mmengine.registry import DATASETS, DefaultScope
from mmengine.runner import Runner

from pimae.datasets.indoor_transforms import CuboidCrop, SamplePoints
from pimae.engine.classes import use_classes
from pimae.engine.recipe import use_data
from pimae.errors import UserError
from tests.detection import load_config, random_scene, use_few_points, write_set

CLASSES = ['mug', 'pallet', 'fork lift']


@pytest.fixture
def cfg(tmp_path):
    cloud, boxes, _ = random_scene(0, 3)
    labels = torch.tensor([2, 0, 1])
    scenes = [(cloud, boxes, labels), (cloud, None, None), (cloud, boxes[:0], labels[:0])]
    cfg = use_few_points(load_config('3detr_rgbd'), 200)
    use_data(cfg, write_set(tmp_path, scenes, CLASSES))
    with DefaultScope.overwrite_default_scope('mmdet3d'):
        yield cfg


def test_classes_come_from_the_set_and_only_labelled_frames_count(cfg):
    use_classes(cfg)
    assert cfg.model.bbox_head.num_classes == 3
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    assert list(dataset.metainfo['classes']) == CLASSES
    truths = [dataset[i]['data_samples'].gt_instances_3d for i in range(len(dataset))]
    assert [truth.labels_3d.tolist() for truth in truths] == [[2, 0, 1], []]


def test_a_models_classes_are_matched_by_name(cfg):
    use_classes(cfg, ['fork lift', 'door', 'mug', 'bin'])
    assert cfg.model.bbox_head.num_classes == 4
    truth = DATASETS.build(cfg.test_dataloader.dataset)[0]['data_samples'].eval_ann_info
    assert truth['gt_labels_3d'].tolist() == [0, 2]
    torch.testing.assert_close(truth['gt_bboxes_3d'].gravity_center, random_scene(0, 3)[1][:2, :3])

    use_classes(cfg, ['door'])
    with pytest.raises(UserError, match="infos_val.pkl: its classes .* none of the model's"):
        DATASETS.build(cfg.test_dataloader.dataset)


@pytest.mark.parametrize('classes, message', [([], 'names no classes'), (CLASSES, 'no labelled')])
def test_a_set_without_labels_is_refused(cfg, tmp_path, classes, message):
    use_data(cfg, write_set(tmp_path / 'bare', [(torch.zeros(9, 3), None, None)], classes))
    with pytest.raises(UserError, match=message):
        DATASETS.build(cfg.train_dataloader.dataset)


def test_a_truncated_cloud_is_named(cfg, tmp_path):
    (tmp_path / 'points' / 'train0.bin').write_bytes(bytes(100))
    with pytest.raises(UserError, match='train0.bin'):
        DATASETS.build(cfg.train_dataloader.dataset)[0]


def test_validation_points_are_repeatable(cfg):
    dataset = DATASETS.build(cfg.val_dataloader.dataset)
    clouds = []
    for seed in range(2):
        np.random.seed(seed)
        clouds.append(dataset[0]['inputs']['points'])
    assert torch.equal(*clouds)


@pytest.mark.filterwarnings('ignore:.*fork.*')
def test_workers_augment_each_epoch_differently_but_repeatably(cfg):
    cfg.train_dataloader.update(num_workers=1, sampler=dict(type='DefaultSampler', shuffle=False))
    loader = Runner.build_dataloader(cfg.train_dataloader, seed=0)
    clouds = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        clouds.append(next(iter(loader))['inputs']['points'][0])
    assert torch.equal(clouds[0], clouds[2]) and not torch.equal(clouds[0], clouds[1])


@given(st.integers(1, 50), st.integers(1, 50), st.booleans())
def test_sampling_repeats_no_point_needlessly_and_keeps_masks(available, count, repeat):
    numbers = np.arange(available)
    results = dict(points=DepthPoints(numbers[:, None].repeat(3, 1)), pts_instance_mask=numbers)
    results = SamplePoints(count, repeat=repeat)(results)
    chosen = results['points'].tensor[:, 0].tolist()
    assert chosen == results['pts_instance_mask'].tolist()
    assert len(set(chosen)) == min(available, count)
    assert len(chosen) == (count if repeat else min(available, count))


@given(st.integers(0, 2**31), st.sampled_from([0, 1, 8]), st.sampled_from([200, 601]))
def test_the_crop_is_a_cuboid_with_the_boxes_centred_in_it(seed, count, min_points):
    np.random.seed(seed)
    cloud, boxes, _ = random_scene(seed, count)
    boxes[:, :3] = cloud[:count] * 0.9 + cloud.mean(0) * 0.1
    results = CuboidCrop(0.5, 0.8, min_points)(
        dict(
            points=DepthPoints(cloud),
            gt_bboxes_3d=DepthInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)),
            gt_labels_3d=np.arange(count),
        )
    )
    left, labels = results['points'].tensor, results['gt_labels_3d']

    def within(points):
        return ((points >= left.amin(0)) & (points <= left.amax(0))).all(1)

    assert torch.equal(left, cloud[within(cloud)])
    assert len(left) == 600 if min_points > 600 else min_points <= len(left) < 600
    assert labels.tolist() == within(boxes[:, :3]).nonzero()[:, 0].tolist()
    assert len(labels) or not count
    torch.testing.assert_close(results['gt_bboxes_3d'].gravity_center, boxes[labels, :3])
