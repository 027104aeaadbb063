"""Transforms of one image and its camera. They leave 3D boxes as they are."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.structures.bbox import bbox_project

from pimae.io.images import read_color
from pimae.registry import TRANSFORMS


@TRANSFORMS.register_module()
class LoadColor(BaseTransform):
    """Read ``img_path`` into ``img``, (H, W, 3) RGB."""

    def transform(self, results: dict) -> dict:
        results['img'] = read_color(results['img_path'])
        return results


@TRANSFORMS.register_module()
class WarpImage(BaseTransform):
    """Scale ``img`` to the input's width about its centre, with a random flip and crop.

    ``cam2img`` (3, 4) and ``gt_bboxes`` follow the pixels, and ``homography_matrix`` leads from the
    old pixels to the new. Rows that do not fit are cut off, and missing ones are black.

    Args:
        size: Height and width of the result.
        flip, crop: The chance of each.
        zoom: The deviation of the crop's size from the image's, and also its limit.
        shift: The deviation of the crop's centre, in fractions of the image; twice it is the limit.
    """

    def __init__(
        self,
        size: tuple[int, int],
        flip: float = 0,
        crop: float = 0,
        zoom: float = 0.05,
        shift: float = 0.05,
    ):
        self.height, self.width = size
        self.flip = flip
        self.crop = crop
        self.zoom = zoom
        self.shift = shift

    def transform(self, results: dict) -> dict:
        image = results['img']
        warp = self._draw(np.array(image.shape[1::-1]))
        results.update(
            img=self._resample(image, warp),
            ori_shape=image.shape[:2],
            img_shape=(self.height, self.width),
            cam2img=warp @ results['cam2img'],
            homography_matrix=warp.astype(np.float32),
        )
        if 'gt_bboxes' in results:
            results['gt_bboxes'] = bbox_project(results['gt_bboxes'], results['homography_matrix'])
        return results

    def _draw(self, size: np.ndarray) -> np.ndarray:
        centre, scale = (size - 1) / 2, self.width / size[0]
        if np.random.rand() < self.crop:
            scale /= 1 + self.zoom * np.clip(np.random.randn(), -1, 1)
            centre += size * self.shift * np.random.randn(2).clip(-2, 2)
        warp = np.diag([-scale if np.random.rand() < self.flip else scale, scale, 1])
        warp[:2, 2] = np.subtract((self.width, self.height), 1) / 2 - warp[:2, :2] @ centre
        return warp

    def _resample(self, image: np.ndarray, warp: np.ndarray) -> np.ndarray:
        # Colour distortion leaves floats out of range, which a plain cast would wrap around.
        image = image if image.dtype == np.uint8 else image.clip(0, 255).round().astype(np.uint8)
        # Bilinear sampling would skip pixels of a much larger image; each halving doubles indices.
        while warp[1, 1] <= 0.5:
            image, warp = cv2.pyrDown(image), warp * (2, 2, 1)
        return cv2.warpAffine(image, warp[:2], (self.width, self.height))
