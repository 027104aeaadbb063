"""KITTI's left colour images, for a detector that sees one image at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet3d.structures import CameraInstance3DBoxes
from mmengine.dataset import BaseDataset

from pimae.errors import UserError
from pimae.io.infos import read_infos
from pimae.registry import DATASETS


@DATASETS.register_module()
class KittiDataset(BaseDataset):
    """The frames of an info file from ``pimae prepare kitti`` or from mmdet3d's converter.

    mmdet3d's own class gives camera detectors 2D boxes projected from the 3D ones, without their
    difficulty. This one gives the annotated boxes. In ``test_mode`` every object goes to
    ``eval_ann_info``; otherwise those of ``metainfo.classes`` that are at least "hard" are targets.

    Args:
        depth_range: Of the targets, in metres.
    """

    def __init__(
        self,
        metainfo: dict,
        data_prefix: dict | None = None,
        depth_range: tuple[float, float] = (2, 65),
        **kwargs: Any,
    ):
        self.depth_range = depth_range
        data_prefix = data_prefix or {'img': 'training/image_2'}
        super().__init__(metainfo=metainfo, data_prefix=data_prefix, **kwargs)

    def load_data_list(self) -> list[dict]:
        infos = read_infos(self.ann_file)
        categories = infos['metainfo'].get('categories', {})
        if unknown := [name for name in self.metainfo['classes'] if name not in categories]:
            raise UserError(f'{self.ann_file}: has no class {unknown[0]}, only {list(categories)}')
        names = {label: name for name, label in categories.items()}
        try:
            return [self._frame(item, names) for item in infos['data_list']]
        except KeyError as error:
            raise UserError(
                f'{self.ann_file}: a frame has no {error}. `pimae prepare kitti` makes the set'
            ) from error

    def _frame(self, item: dict, names: dict[int, str]) -> dict:
        view = item['images']['CAM2']
        frame = {
            'img_path': str(Path(self.data_prefix['img'], view['img_path'])),
            'cam2img': np.array(view['cam2img'])[:3],
        }
        if not self.test_mode:
            return frame | self._targets(item['instances'], names)
        if 'instances' in item:  # KITTI's test split has none
            frame['eval_ann_info'] = _annotations(item['instances'], names)
        return frame

    def _targets(self, instances: list[dict], names: dict[int, str]) -> dict:
        classes, (near, far) = list(self.metainfo['classes']), self.depth_range
        kept = [
            one
            for one in instances
            if names[one['bbox_label']] in classes
            and one['difficulty'] >= 0
            and near <= one['bbox_3d'][2] <= far
        ]
        labels = [classes.index(names[one['bbox_label']]) for one in kept]
        return {
            'gt_bboxes': _table(kept, 'bbox', 4).astype(np.float32),
            'gt_bboxes_3d': CameraInstance3DBoxes(_table(kept, 'bbox_3d', 7)),
            'gt_labels_3d': np.array(labels, np.int64),
        }


def _table(instances: list[dict], key: str, *shape: int) -> np.ndarray:
    return np.array([one[key] for one in instances], np.float64).reshape(-1, *shape)


def _annotations(instances: list[dict], names: dict[int, str]) -> dict[str, np.ndarray]:
    """A frame's objects, as mmdet3d's ``kitti_eval`` takes them."""
    boxes = _table(instances, 'bbox_3d', 7)
    return {
        'name': np.array([names[one['bbox_label']] for one in instances]),
        'bbox': _table(instances, 'bbox', 4),
        'location': boxes[:, :3],
        'dimensions': boxes[:, 3:6],
        'rotation_y': boxes[:, 6],
        **{key: _table(instances, key) for key in ('truncated', 'occluded', 'alpha')},
    }
