"""Registered data sets and transforms."""

from pimae.datasets import (
    augments,
    camera_transforms,
    class_images,
    completion,
    image_boxes,
    indoor,
    indoor_transforms,
    kitti,
    paired,
    workers,
)

__all__ = [
    'augments',
    'camera_transforms',
    'class_images',
    'completion',
    'image_boxes',
    'indoor',
    'indoor_transforms',
    'kitti',
    'paired',
    'workers',
]
