"""mmdet3d's indoor detection sets, with the classes that their info files name."""

from itertools import cycle, islice
from pathlib import Path
from typing import Any

from mmdet3d import datasets as host
from mmengine.logging import print_log

from pimae.errors import UserError
from pimae.io.infos import read_infos
from pimae.registry import DATASETS


def read_classes(path: str | Path) -> list[str]:
    """The class names of an info file, in the order of their labels."""
    categories = _categories(read_infos(path), path)
    return sorted(categories, key=categories.__getitem__)


def _categories(infos: dict, path: str | Path) -> dict[str, int]:
    categories = infos['metainfo'].get('categories')
    if not categories:
        raise UserError(
            f'{path}: names no classes, and a detector needs labelled boxes. '
            'Give them to `pimae prepare rgbd` with --labels'
        )
    return categories


class _LabelledFrames(host.Det3DDataset):
    """Reads info files safely, keeps only labelled frames, and matches classes by name.

    ``metainfo.classes`` chooses classes and their order; the default is the file's own. A labelled
    frame without objects is kept, as it teaches and tests what is not an object.
    """

    METAINFO: dict
    show_ins_var = False  # The host forgets to set it with `lazy_init`.

    def __init__(self, data_root: str, ann_file: str, metainfo: dict | None = None, **kwargs: Any):
        metainfo = dict(metainfo or {})
        classes = tuple(metainfo.get('classes') or read_classes(Path(data_root, ann_file)))
        palette = list(islice(cycle(self.METAINFO['palette']), len(classes)))
        # The host looks every class up in METAINFO.
        self.METAINFO = {**self.METAINFO, 'classes': classes}
        super().__init__(
            data_root=str(data_root),
            ann_file=ann_file,
            metainfo={'palette': palette, **metainfo, 'classes': classes},
            **{'filter_empty_gt': False, **kwargs},
        )

    def load_data_list(self) -> list[dict]:
        infos = read_infos(self.ann_file)
        labels = self._match_classes(_categories(infos, self.ann_file))
        self._metainfo['recipe'] = infos['metainfo'].get('recipe', {})
        items = [item for item in infos['data_list'] if item.get('labelled', True)]
        if skipped := len(infos['data_list']) - len(items):
            print_log(f'{self.ann_file}: leaving out {skipped} frames without labels.', 'current')
        if not items and not self.test_mode:
            raise UserError(f'{self.ann_file}: has no labelled frame to train a detector on')
        for item in items:
            item['instances'] = [
                {'bbox_3d': instance['bbox_3d'], 'bbox_label_3d': labels[instance['bbox_label_3d']]}
                for instance in item.get('instances', [])
                if instance['bbox_label_3d'] in labels
            ]
            for instance in item['instances']:
                self.num_ins_per_cat[instance['bbox_label_3d']] += 1
        return items

    def get_data_info(self, idx: int) -> dict:
        """Parsed on demand: making and storing every frame's box tensors would slow the start."""
        return self.parse_data_info(super().get_data_info(idx))

    def _match_classes(self, categories: dict[str, int]) -> dict[int, int]:
        """Map the file's labels to the model's."""
        classes = self.METAINFO['classes']
        if not set(classes) & set(categories):
            raise UserError(
                f"{self.ann_file}: its classes {list(categories)} include none of the model's, "
                f'{list(classes)}'
            )
        if unused := [name for name in categories if name not in classes]:
            print_log(f'{self.ann_file}: leaving out the classes {unused}.', 'current')
        return {categories[name]: i for i, name in enumerate(classes) if name in categories}


@DATASETS.register_module()
class SUNRGBDDataset(_LabelledFrames, host.SUNRGBDDataset):
    """SUN RGB-D, or any set in its layout: generated rooms, or a user's own frames."""


@DATASETS.register_module()
class ScanNetDataset(_LabelledFrames, host.ScanNetDataset):
    """ScanNet's scans, with axis-aligned boxes."""
