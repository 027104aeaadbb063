import numpy as np
import torch

from pimae import apis
from pimae.io.camera import back_project, intrinsic_matrix, make_camera
from pimae.registry import MODELS
from pimae.structures import Frames

HEIGHT, WIDTH = 24, 32
CAMERA = make_camera(intrinsic_matrix(30, 30, 15.5, 11.5))
_SIZES = {
    'model.network.width': 24,
    'model.network.fusion_heads': 2,
    'model.network.points': dict(
        num_groups=8, group_size=8, hidden=(8, 8, 8), depth=1, heads=2, ffn_width=16
    ),
    'model.network.decoder': dict(depth=1, heads=2, ffn_width=16),
}
OWN_ENCODER = {
    'model.network.image': dict(
        _delete_=True,
        type='pimae.PiMAEImageGrid',
        width=16,
        depth=1,
        patch_size=8,
        heads=2,
        ffn_width=16,
    )
}


def tiny_config(name='demo', **options):
    """A shipped config, shrunk."""
    sizes = dict(_SIZES)
    if name != 'pointmae':
        sizes |= OWN_ENCODER
    if name != 'known_centres':
        sizes['model.image_size'] = (HEIGHT, WIDTH)
        sizes |= {f'model.network.num_{k}': v for k, v in dict(inputs=64, queries=16).items()}
        sizes['model.network.num_anchors'] = 32
    for split in ('train', 'val', 'test'):
        sampling = dict(image_size=(HEIGHT, WIDTH), num_points=256, num_candidates=1000)
        sizes |= {f'{split}_dataloader.dataset.{key}': value for key, value in sampling.items()}
    return apis.load_config(f'obitonet/{name}', sizes | options)


def tiny_model(name='demo', shaken=True, **options):
    """With ``shaken``, no weight is left at zero, as after training."""
    torch.manual_seed(0)
    model = MODELS.build(tiny_config(name, **options).model).eval()
    if shaken:
        for parameter in model.parameters():
            parameter.data += 0.03 * torch.randn_like(parameter)
    return model


def scene(count=256, seed=0):
    """A wavy wall as the camera sees it, and an image."""
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(0, (WIDTH - 1, HEIGHT - 1), (count, 2))
    depth = 3 + 0.4 * np.sin(pixels[:, 0] / 5) + pixels[:, 1] / 30
    return back_project(pixels, depth, CAMERA), rng.integers(
        256, size=(HEIGHT, WIDTH, 3), dtype='u1'
    )


def as_frames(points, color):
    points, color, camera = (torch.tensor(x).float()[None] for x in (points, color, CAMERA))
    return Frames(points, color.permute(0, 3, 1, 2) / 255, camera)
