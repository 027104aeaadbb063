"""A small MonoDETR and made-up street scenes, which its tests share."""

import zlib

import numpy as np
import torch
from mmdet3d.structures import CameraInstance3DBoxes, Det3DDataSample
from mmengine.structures import InstanceData

from pimae.apis import load_config

HEIGHT, WIDTH = 64, 192
FOCAL = 721.5377 / 1242 * WIDTH
CAMERA = np.array([[FOCAL, 0, 93, 7], [0, FOCAL, 29, 0], [0, 0, 1, 0]])


def small_config(name='monodetr_kitti', width=32):
    """The config with a thin, random ResNet, narrow blocks and no dropout."""
    cfg = load_config(f'pimae/{name}')
    model = cfg.model
    model.backbone.update(depth=18, base_channels=8, weights=None)
    model.neck.update(in_channels=[16, 32, 64], out_channels=width)
    for block in (model.encoder.block, model.encoder.predictor.encoder, model.bbox_head.block):
        block.update(width=width, heads=2, ffn_width=24, dropout=0.0)
    model.bbox_head.num_queries = 8
    return cfg


def street(seed, count, classes=1, far=64):
    """An image, and the sample of ``count`` objects whose 2D boxes lie inside it."""
    rng = np.random.RandomState(seed)
    pixels, depths = rng.uniform((25, 20), (165, 44), (count, 2)), rng.uniform(5, far, (count, 1))
    rays = np.hstack([pixels * depths, depths]) - CAMERA[:, 3]
    sizes = rng.uniform((3, 1.3, 1.4), (5, 2, 2), (count, 3))
    boxes = np.hstack(
        [rays @ np.linalg.inv(CAMERA[:, :3]).T, sizes, rng.uniform(-3, 3, (count, 1))]
    )
    boxes_2d = np.hstack([pixels + sign * rng.uniform(3, 18, (count, 2)) for sign in (-1, 1)])
    sample = Det3DDataSample(metainfo=dict(cam2img=CAMERA, homography_matrix=np.eye(3, dtype='f')))
    sample.gt_instances = InstanceData(bboxes=torch.tensor(boxes_2d).float())
    sample.gt_instances_3d = InstanceData(
        bboxes_3d=CameraInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)),
        labels_3d=torch.from_numpy(rng.randint(classes, size=count)).long(),
    )
    return torch.from_numpy(rng.randint(256, size=(3, HEIGHT, WIDTH)).astype(np.uint8)), sample


def as_batch(scenes):
    return dict(inputs={'img': [x for x, _ in scenes]}, data_samples=[x for _, x in scenes])


def comparison_case():
    """The model that the released code also builds, bar its ResNet, and a batch for it."""
    cfg = load_config('pimae/monodetr_kitti')
    cfg.model.backbone.weights = None
    cfg.model.bbox_head.num_classes = 3
    cfg.model.encoder.predictor.encoder.update(depth=1, heads=8, ffn_width=256, pre_norm=False)
    return cfg, as_batch([street(0, 5, 3), street(1, 0), street(2, 3, 3)])


def fill(model):
    """Weights that depend only on their names, and keep activations of order one."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, tensor.shape)
            if tensor.ndim == 1:
                values = 0.2 * values + name.endswith(('weight', 'running_var'))
                values += 3 * name.endswith('size.layers.1.bias')  # boxes of a positive size
            elif not name.endswith(('queries', 'level_codes', 'metres.weight')):
                values *= (3 / tensor[0].numel()) ** 0.5
            tensor.copy_(torch.from_numpy(values))
    return model
