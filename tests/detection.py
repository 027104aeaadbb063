"""Small scenes and detectors that the detection tests share."""

import zlib

import numpy as np
import torch
from mmdet3d.structures import DepthInstance3DBoxes, Det3DDataSample
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from pimae import apis
from pimae.io.infos import encode_infos
from pimae.registry import MODELS


def load_config(name):
    return apis.load_config(f'pimae/{name}')


def shrink(cfg, dropout=0.0):
    """Make a config of the paper's 3DETR tiny, keeping its depth and its recipe."""
    backbone, head = cfg.model.backbone, cfg.model.bbox_head
    backbone.tokenizer.update(count=64, neighbours=8, widths=(8, 12, 16))
    for stack in (*backbone.encoder.values(), head.decoder):
        stack.update(width=16, ffn_width=24, dropout=dropout)
    if 'downsample' in backbone:
        backbone.downsample.update(count=32, neighbours=8, widths=(16, 16, 16))
    head.update(in_width=16, num_queries=16, dropout=dropout)
    return cfg


def build(cfg):
    with DefaultScope.overwrite_default_scope('mmdet3d'):
        return MODELS.build(cfg.model)


def fill_weights(model):
    """Give every tensor values that depend only on its name, in any version of torch."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            rng = np.random.RandomState(zlib.crc32(name.encode()))
            values = rng.standard_normal(tensor.shape)
            if name.endswith('running_var'):
                values = 1 + 0.3 * np.tanh(values)
            elif name.endswith('norm.weight'):
                values = 0.8 + 0.6 * values  # some are negative
            else:
                values *= (3 / tensor.shape[1]) ** 0.5 if tensor.ndim == 2 else 0.05
            tensor.copy_(torch.from_numpy(values))
    return model


def random_scene(seed, count, rotated=True, points=600):
    """A cloud (points, 3), with ``count`` boxes (gravity centres) and their labels."""
    rng = np.random.RandomState(seed)
    low, high = (-1, 1, -0.5), (1, 2.5, 0.3)
    cloud = rng.uniform(low, high, (points, 3))
    yaw = rng.uniform(-4, 4, (count, 1)) * rotated
    boxes = np.hstack([rng.uniform(low, high, (count, 3)), rng.uniform(0.3, 1, (count, 3)), yaw])
    labels = torch.from_numpy(rng.randint(10, size=count)).long()
    return torch.tensor(cloud).float(), torch.tensor(boxes).float(), labels


def as_batch(scenes):
    """The ``inputs`` and ``data_samples`` of (cloud, boxes, labels) scenes."""
    samples = []
    for _, boxes, labels in scenes:
        truth = InstanceData(
            bboxes_3d=DepthInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)), labels_3d=labels
        )
        samples.append(Det3DDataSample(gt_instances_3d=truth))
    return dict(inputs={'points': [cloud for cloud, _, _ in scenes]}, data_samples=samples)


def write_set(root, scenes, classes, val=None):
    """A prepared set without images. A scene whose boxes are ``None`` is not labelled."""
    (root / 'points').mkdir(parents=True)
    metainfo = {'categories': {name: label for label, name in enumerate(classes)}}
    for split, members in dict(train=scenes, val=scenes if val is None else val).items():
        items = []
        for index, (cloud, boxes, labels) in enumerate(members):
            name = f'{split}{index}'
            np.pad(cloud.numpy(), ((0, 0), (0, 3))).tofile(root / 'points' / f'{name}.bin')
            pairs = [] if boxes is None else zip(boxes.tolist(), labels.tolist(), strict=True)
            items.append(
                dict(
                    lidar_points=dict(num_pts_feats=6, lidar_path=f'{name}.bin'),
                    images=dict(CAM0=dict(img_path=f'{name}.jpg', depth2img=np.eye(3).tolist())),
                    instances=[dict(bbox_3d=box, bbox_label_3d=label) for box, label in pairs],
                    labelled=boxes is not None,
                )
            )
        (root / f'sunrgbd_infos_{split}.pkl').write_bytes(encode_infos(metainfo, items))
    return root


def votenet_scenes(shared_data):
    """The 20 real SUN RGB-D clouds, whose files hold half sizes and clockwise headings."""
    scenes = []
    for path in sorted(shared_data.glob('sunrgbd-votenet/*_v1_*/*_pc.npz')):
        cloud = torch.from_numpy(np.load(path)['pc'][:, :3]).float()
        rows = torch.from_numpy(np.load(str(path).replace('_pc.npz', '_bbox.npy'))).float()
        scenes.append(
            (cloud, rows[:, :7] * torch.tensor([1, 1, 1, 2, 2, 2, -1]), rows[:, 7].long())
        )
    return scenes


def use_few_points(cfg, count):
    """Sample ``count`` points in every pipeline, and load them in the main process."""
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.num_workers = 0
        for step in loader.dataset.pipeline:
            if step.type == 'pimae.SamplePoints':
                step['count'] = count
    return cfg
