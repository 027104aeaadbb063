import torch

from pimae import apis, ops
from pimae.registry import MODELS
from pimae.structures import Frames

NO_DROPOUT = {
    'model.backbone.points.dropout': 0,
    'model.backbone.shared.dropout': 0,
    'model.neck.points.drop_path': 0,
}


def build_model(config='pimae/pretrain_sunrgbd', options=None):
    torch.manual_seed(0)
    return MODELS.build(apis.load_config(config, options).model)


def random_frames(batch=2, points=512, size=(64, 96), seed=0, device='cpu'):
    """Frames whose clouds lie partly off the image and partly behind the camera."""
    generator = torch.Generator().manual_seed(seed)
    cloud = torch.rand(batch, points, 3, generator=generator) * 4 - torch.tensor([2, 0.5, 2])
    cloud = ops.group(cloud, ops.farthest_point_sample(cloud, points))
    height, width = size
    camera = torch.tensor(
        [[width / 2, width / 2, 0, 3], [0, height / 2, -height / 2, 2], [0, 1, 0, 0]]
    )
    images = torch.randn(batch, 3, *size, generator=generator)
    return Frames(cloud.to(device), images.to(device), camera.repeat(batch, 1, 1).to(device))
