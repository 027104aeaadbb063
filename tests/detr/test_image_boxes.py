import json
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS, DefaultScope
from mmengine.structures import InstanceData
from PIL import Image

from pimae import apis
from pimae.errors import UserError
from pimae.io.coco import read_box_labels
from pimae.io.infos import read_infos

LAYOUTS = {
    'coco': ('annotations/instances_{}2017.json', '{}2017'),
    'ultralytics': ('annotations/instances_{}2017.json', 'images/{}2017'),
    'roboflow': ('{}/_annotations.coco.json', '{}'),
    'cvat': ('annotations/instances_{}.json', 'images/{}'),
    'flat': ('{}.json', 'images'),
}


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope('mmdet'):
        yield


def document(cup=7, bowl=3):
    return dict(
        images=[dict(id=id, file_name=f'{id}.png', width=40, height=30) for id in (5, 9)],
        categories=[dict(id=cup, name='cup'), dict(id=bowl, name='bowl')],
        annotations=[
            dict(image_id=5, category_id=cup, bbox=[2, 4, 10, 20]),
            dict(image_id=5, category_id=bowl, bbox=[20, 4, 12, 8], iscrowd=0),
            dict(image_id=5, category_id=bowl, bbox=[0, 0, 40, 30], iscrowd=1),
        ],
    )


def write(root, split, content, layout='flat'):
    labels, images = (root / pattern.format(split) for pattern in LAYOUTS[layout])
    for folder in (labels.parent, images):
        folder.mkdir(parents=True, exist_ok=True)
    labels.write_text(json.dumps(content), encoding='utf-8-sig')
    for id in (5, 9):
        Image.new('RGB', (40, 30)).save(images / f'{id}.png')
    return images


def build(root, split='train', **options):
    return DATASETS.build(
        dict(type='pimae.ImageBoxes', data_root=str(root), split=split, **options)
    )


@pytest.mark.parametrize('layout', LAYOUTS)
def test_each_layout_is_found_and_classes_go_by_name(layout, tmp_path):
    write(tmp_path, 'train', document(), layout)
    images = write(tmp_path, 'valid', document(cup=1, bowl=2), layout)
    (tmp_path / 'captions_train2017.json').write_text('{}')
    (tmp_path / '._train.json').write_text('')
    train = build(tmp_path)
    val = build(tmp_path, 'val', metainfo=train.metainfo)
    assert train.metainfo['classes'] == ['bowl', 'cup']
    assert val[0]['img_path'] == str(images / '5.png')
    for dataset in (train, val):
        assert dataset[0]['instances'] == [
            dict(bbox=[2, 4, 12, 24], bbox_label=1, ignore_flag=0),
            dict(bbox=[20, 4, 32, 12], bbox_label=0, ignore_flag=0),
            dict(bbox=[0, 0, 40, 30], bbox_label=0, ignore_flag=1),
        ]
        assert dataset[1]['instances'] == []


def test_rooms_give_their_boxes_and_the_true_boxes_score_100(few_rooms):
    cfg = apis.load_config('pimae/detr_demo')
    dataset = DATASETS.build({**cfg.val_dataloader.dataset, 'data_root': str(few_rooms)})
    stored = read_infos(few_rooms / 'sunrgbd_infos_val.pkl')['data_list']
    evaluator = Evaluator(cfg.val_evaluator)
    evaluator.dataset_meta = dataset.metainfo
    for index, item in enumerate(stored):
        sample, objects = dataset[index]['data_samples'], item['instances']
        sample.pred_instances = InstanceData(
            bboxes=torch.tensor([one['bbox'] for one in objects]),
            labels=torch.tensor([one['bbox_label'] for one in objects]),
            scores=torch.ones(len(objects)),
        )
        evaluator.process([sample])
    assert evaluator.evaluate(len(stored))['coco/bbox_mAP'] == 1


@pytest.mark.parametrize(
    ('part', 'change', 'cause'),
    [
        ('annotations', dict(category_id=4), 'annotation 1 has the unknown category_id 4'),
        ('annotations', dict(image_id='5'), "unknown image_id '5'"),
        ('annotations', dict(bbox=[1, 2, 3]), 'not .x, y, width, height'),
        ('annotations', dict(bbox=[1, 2, np.nan, 4]), 'not .x, y, width, height'),
        ('annotations', dict(bbox=[0.1, 0.1, 0.5, 0.5]), 'in pixels'),
        ('categories', dict(name=None), 'category 7 has no name'),
        ('images', dict(id=9), 'two images have the id 9'),
        ('images', dict(file_name='other.png'), 'other.png is not below'),
        ('images', dict(width=30, height=40), 'is 40x30 when shown'),
        ('images', dict(width=None), 'not a file of 2D boxes'),
    ],
)
def test_faults_name_their_cause(part, change, cause, tmp_path):
    content = document()
    del content['annotations'][1:]
    content[part][0].update(change)
    write(tmp_path, 'train', content)
    with pytest.raises(UserError, match=cause):
        build(tmp_path)[0]


@given(
    st.sampled_from([(part, key) for part, entries in document().items() for key in entries[0]]),
    st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=4), st.lists),
)
def test_any_value_gives_labels_or_a_user_error(tmp_path_factory, place, value):
    content, file = document(), tmp_path_factory.getbasetemp() / 'fuzzed.json'
    content[place[0]][0][place[1]] = value
    file.write_text(json.dumps(content))
    with suppress(UserError):
        boxes = [box.corners for image in read_box_labels(file).images for box in image.boxes]
        assert np.shape(boxes) == (3, 4) and np.isfinite(boxes).all()


def test_nothing_is_guessed(tmp_path):
    with pytest.raises(UserError, match='no COCO file named for train'):
        build(tmp_path)
    images = write(tmp_path, 'train', document())
    assert len(build(tmp_path, 'val', serialize_data=False)) == 0
    with pytest.raises(UserError, match="none of the model's"):
        build(tmp_path, metainfo=dict(classes=['dog']))
    write(tmp_path, 'train', document(), 'coco')
    with pytest.raises(UserError, match='could be the train labels'):
        build(tmp_path)
    with pytest.raises(UserError, match='image_folder=DIR'):
        build(tmp_path, ann_file='train.json')
    (images / '9.png').unlink()
    assert len(build(tmp_path, ann_file='train.json', image_folder='train2017')) == 2
    with pytest.raises(UserError, match='9.png: no such image'):
        build(tmp_path, ann_file='train.json', image_folder='images')
