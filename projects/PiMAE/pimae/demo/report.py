"""The demo's page: scores against constant guesses, loss curves and reconstructions."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.runner import Runner
from skimage.data import stereo_motorcycle

from pimae.datasets.frame_cache import Sampling, sample_frame
from pimae.engine.pictures import draw_reconstruction
from pimae.inference.features import Encoder
from pimae.io.camera import back_project, intrinsic_matrix, make_camera
from pimae.models.heads.reconstruction import chamfer_loss, hidden_groups, hidden_patches
from pimae.structures import Decoding
from pimae.visualization.clouds import rotatable_cloud
from pimae.visualization.page import Picture, Section, write_page
from pimae.visualization.pretraining import draw_curves

_ROOMS_SHOWN = 3
_LOSSES = {
    'loss_image': 'Image loss',
    'loss_points': 'Point loss',
    'loss_cross': 'Cross-modal loss',
}


def write_report(runner: Runner, path: Path) -> list[list[str]]:
    """Write the page for a finished run, and return its table of scores."""
    model = runner.model.eval()
    train, val = runner.train_dataloader.dataset, runner.val_dataloader.dataset
    seen = _decode(model, train.__getitems__(range(min(len(train), 128))))
    held_out = _decode(model, val.__getitems__(range(len(val))))
    guesses = _constant_guesses(seen, held_out)
    with torch.no_grad():
        scores = {f'loss_{k}': head.loss(held_out).mean().item() for k, head in model.heads.items()}
    table = [['Held-out rooms', 'Model', 'Mean patch or group', 'Best constant group']]
    for name, levels in guesses.items():
        cells = [f'{value:.4f}' for value in (scores[name], *levels.values())]
        table.append([_LOSSES[name], *cells, ''][:4])
    real = _decode(model, _motorcycle(val.sampling))
    sections = [
        Section(
            'Scores',
            f'A small PiMAE was pre-trained for {runner.max_epochs} epochs on {len(train)} '
            f'generated rooms. These are its losses on {len(val)} other rooms under fixed masks, '
            'beside guesses that ignore the input. Lower is better.',
            table,
        ),
        Section(
            'Loss curves',
            "The cross-modal target is the image decoder's own output, which changes as it learns, "
            'so that loss can rise.',
            pictures=_curves(runner, guesses),
        ),
        *(
            Section(f'Held-out room {index + 1}', pictures=_pictures(model, held_out, index))
            for index in range(min(len(val), _ROOMS_SHOWN))
        ),
        _inside(runner),
        Section(
            'A real frame',
            'The model saw no real data. This is the motorcycle of the Middlebury 2014 stereo data '
            'sets (Scharstein et al.), as scikit-image ships it.',
            pictures=_pictures(model, real, 0),
        ),
    ]
    write_page(path, 'PiMAE demo', sections)
    return table


@torch.no_grad()
def _decode(model: Any, batch: dict) -> Decoding:
    return model.decode(model.data_preprocessor(batch)['frames'], seeds=batch['indices'])


def _constant_guesses(seen: Decoding, held_out: Decoding) -> dict[str, dict[str, float]]:
    """The held-out losses of one patch and of one group, both taken from the training rooms."""
    patch_error = (hidden_patches(held_out) - hidden_patches(seen).mean((0, 1))).square().mean()
    seen_groups, groups = hidden_groups(seen).offsets, hidden_groups(held_out).offsets
    # Offsets cancel out, so the mean group is nearly one point. A fitted one is a harder test.
    fitted = seen_groups[0, 0].clone().requires_grad_()
    optimizer = torch.optim.Adam([fitted], lr=0.01)
    for step in range(200):
        batch = seen_groups[step % 8 :: 8] if len(seen_groups) >= 8 else seen_groups
        optimizer.zero_grad()
        chamfer_loss(fitted.expand_as(batch), batch).mean().backward()
        optimizer.step()
    guesses = {'mean group': seen_groups.mean((0, 1)), 'best constant group': fitted.detach()}
    return {
        'loss_image': {'mean patch': patch_error.item()},
        'loss_points': {
            name: chamfer_loss(guess.expand_as(groups), groups).mean().item()
            for name, guess in guesses.items()
        },
    }


def _curves(runner: Runner, guesses: dict[str, dict[str, float]]) -> list[Picture]:
    logs = sorted(Path(runner.work_dir).glob('*/vis_data/scalars.json'))
    rows = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    steps = len(runner.train_dataloader)
    pictures = []
    for name, title in _LOSSES.items():
        scored = f'pretrain/{name}'
        curves = {
            'training': [(row['iter'] / steps, row[name]) for row in rows if name in row],
            'held out': [(row['step'], row[scored]) for row in rows if scored in row],
        }
        pictures.append(draw_curves(title, curves, guesses.get(name, {})))
    return pictures


def _pictures(model: Any, decoding: Decoding, index: int) -> list[Picture]:
    return [
        Picture.of_pixels(*item) for item in draw_reconstruction(model, decoding, index).items()
    ]


def _inside(runner: Runner) -> Section:
    frame = runner.val_dataloader.dataset.frames[:_ROOMS_SHOWN][-1]
    encoder = Encoder(runner.model, runner.cfg, classes=())
    features = encoder.predict(color=frame.image, points=frame.points, cloud_frame='upright')
    return Section(
        'Inside the encoder',
        'The last of those rooms with nothing masked: attention between the modalities in the last '
        'shared block, from purple (none) to yellow, and features coloured by PCA.',
        pictures=[Picture.of_pixels(k, rgb, 'jpeg') for k, rgb in features.pictures().items()],
        viewer=rotatable_cloud(features.scene()),
    )


def _motorcycle(sampling: Sampling) -> dict:
    """A batch of one real frame. The calibration is from ``stereo_motorcycle``'s docstring."""
    image, _, disparity = stereo_motorcycle()
    focal, baseline, disparity_offset = 994.978, 0.193001, 31.086
    camera = make_camera(intrinsic_matrix(focal, focal, 311.193, 254.877))
    v, u = np.nonzero(np.isfinite(disparity))
    depth = focal * baseline / (disparity[v, u] + disparity_offset)
    points = back_project(np.column_stack([u, v]), depth, camera).astype(np.float32)
    sample = sample_frame(image, np.ascontiguousarray(points), camera, sampling, seed=0)
    images, clouds, resized = (torch.from_numpy(sample[k]) for k in ('images', 'points', 'camera'))
    return dict(images=images[None], points=clouds[:1], camera=resized[None], indices=[0])
