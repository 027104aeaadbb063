"""Pictures of what a model makes of validation frames, for TensorBoard and the demo."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement
from torch import Tensor

from pimae import ops
from pimae.engine.hooks import bare_model
from pimae.io.camera import OPTICAL_TO_CLOUD
from pimae.io.images import read_color
from pimae.models.detections import read_detections
from pimae.models.heads.reconstruction import hidden_groups
from pimae.models.tasks.pretraining import PiMAE
from pimae.registry import HOOKS
from pimae.structures import Decoding
from pimae.visualization.clouds import ADDED, draw_cloud, outlines, paint
from pimae.visualization.maps import tile
from pimae.visualization.overlays import draw_boxes_2d, draw_on_image
from pimae.visualization.pretraining import draw_clouds, draw_images

_MAX_BOXES = 20


@HOOKS.register_module()
class PictureHook(Hook):
    """Sends pictures of the first validation frames to the visualizer, at each validation.

    It draws no random number, so a run is the same with and without it.
    """

    def __init__(self, frames: int = 1, min_score: float = 0.1):
        self.frames = frames
        self.min_score = min_score

    @torch.no_grad()
    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if batch_idx or runner.rank or not self.frames:
            return
        model, outputs = bare_model(runner), outputs[: self.frames]
        if isinstance(model, PiMAE):
            inputs = model.data_preprocessor({k: v[: self.frames] for k, v in data_batch.items()})
            decoding = model.decode(inputs['frames'], seeds=inputs['indices'])
        for index, output in enumerate(outputs):
            if isinstance(model, PiMAE):
                pictures = [*draw_reconstruction(model, decoding, index).values()]
            elif isinstance(output, BaseDataElement):
                classes = runner.val_dataloader.dataset.metainfo.get('classes', ())
                pictures = self._detections(output, data_batch['inputs'], index, classes)
            else:
                pictures = _completion(output) if 'completed' in output else []
            if pictures:
                runner.visualizer.add_image(f'val_{index}', tile(pictures), runner.iter)

    def _detections(self, sample: Any, inputs: Any, index: int, classes: Sequence[str]) -> list:
        labels, scores, boxes, boxes_2d = read_detections(sample, self.min_score)
        names = [f'{classes[i]} {score:.2f}' for i, score in zip(labels, scores, strict=True)]
        names = names[:_MAX_BOXES]
        if boxes is None:
            assert boxes_2d is not None
            color = read_color(sample.img_path, upright=True)
            return [draw_boxes_2d(color, boxes_2d[:_MAX_BOXES], names)]
        boxes = boxes[:_MAX_BOXES]
        if 'points' in inputs:
            cloud = paint(_cloud(inputs['points'][index][:, :3]))
            return [draw_cloud(np.vstack([cloud, outlines(boxes)]), framed=cloud)]
        camera = np.linalg.solve(sample.homography_matrix, sample.cam2img)
        camera[:, :3] = camera[:, :3] @ OPTICAL_TO_CLOUD.T
        return [draw_on_image(read_color(sample.img_path), camera, np.empty((0, 3)), boxes, names)]


@torch.no_grad()
def draw_reconstruction(model: Any, decoding: Decoding, index: int) -> dict[str, np.ndarray]:
    """One frame as it is, as a PiMAE saw it and as it rebuilt it, in each modality that it has."""
    patches, groups, masks = decoding.scene.patches, decoding.scene.groups, decoding.masks
    pictures: dict[str, np.ndarray] = {}
    if patches and masks.image and 'image' in model.heads:

        def rgb(pixels: Tensor) -> np.ndarray:
            images = replace(patches, pixels=pixels).to_images()
            return model.data_preprocessor.to_rgb(images[index, None])[0].cpu().numpy()

        visible = ops.group(patches.pixels, masks.image.visible_index)
        rebuilt = ops.group(torch.cat([visible, model.heads.image(decoding)], 1), masks.image.rank)
        hidden = masks.image.hidden[index].view(patches.rows, patches.columns).cpu().numpy()
        hidden = hidden.repeat(patches.size, 0).repeat(patches.size, 1)
        pictures |= draw_images(rgb(patches.pixels), hidden, rgb(rebuilt))
    if groups and masks.points and 'points' in model.heads:
        points = (groups.offsets + groups.centres[:, :, None])[index]
        is_hidden = masks.points.hidden[index]
        predicted = model.heads.points(decoding) + hidden_groups(decoding).centres[:, :, None]
        clouds = points[~is_hidden], points[is_hidden], predicted[index]
        pictures |= draw_clouds(*map(_cloud, clouds))
    return pictures


def _completion(output: dict) -> list[np.ndarray]:
    """The whole cloud, the measured part, and that part with the added points."""
    truth, measured = paint(_cloud(output['truth'])), paint(_cloud(output['input']), (0.7,) * 3)
    added = paint(_cloud(output['completed']['completion'])[len(measured) :], ADDED)
    return [draw_cloud(cloud, truth) for cloud in (truth, measured, np.vstack([measured, added]))]


def _cloud(points: Tensor) -> np.ndarray:
    return points.reshape(-1, 3).float().cpu().numpy()
