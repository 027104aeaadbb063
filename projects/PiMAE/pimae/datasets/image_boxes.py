"""Images with 2D boxes, for mmdet's detectors."""

from pathlib import Path
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmengine.logging import print_log

from pimae.errors import UserError
from pimae.io.coco import Box, LabelledImage, find_images, find_labels, read_box_labels
from pimae.io.images import open_image, orientation
from pimae.registry import DATASETS


def _locate(data_root: str, split: str, ann_file: str) -> Path | None:
    root = Path(data_root)
    labels = root / ann_file if ann_file else find_labels(root, split)
    if labels is None and split == 'train':
        raise UserError(
            f'{root}: has no COCO file named for train, such as annotations/instances_train.json, '
            'and is not a set that `pimae prepare` made'
        )
    return labels


@DATASETS.register_module()
class ImageBoxes(BaseDetDataset):
    """A COCO-format set, or the 2D boxes of a prepared indoor set.

    Classes are matched by name, where mmdet's ``CocoDataset`` goes by their order in each file.
    ``metainfo.classes`` chooses them; the default is the file's own. Images without boxes are kept.

    Args:
        split: ``train`` or ``val``. A set with no validation file has an empty ``val``.
        ann_file, image_folder: Relative to ``data_root``; found by the split's name if not given.
    """

    def __init__(
        self, data_root: str, split: str, ann_file: str = '', image_folder: str = '', **kwargs: Any
    ):
        self.split = split
        self.image_folder = image_folder
        self.labels = _locate(data_root, split, ann_file)
        super().__init__(data_root=data_root, **kwargs)

    @staticmethod
    def stored_classes(data_root: str, split: str, ann_file: str = '', **_: Any) -> list[str]:
        """The classes of the set that these arguments describe."""
        labels = _locate(data_root, split, ann_file)
        return read_box_labels(labels).classes if labels else []

    def load_data_list(self) -> list[dict]:
        if self.labels is None:
            return []
        names, images = read_box_labels(self.labels)
        if not images:
            return []
        classes = list(self._metainfo.setdefault('classes', names))
        if not set(classes) & set(names):
            raise UserError(
                f"{self.labels}: its classes {names} include none of the model's, {classes}"
            )
        if unused := [name for name in names if name not in classes]:
            print_log(f'{self.labels}: leaving out the classes {unused}.', 'current')
        root = Path(self.data_root)
        folder = root / self.image_folder
        if not self.image_folder:
            folder = find_images(root, self.split, self.labels, images[0].file_name)
        if missing := [i.file_name for i in images if not (folder / i.file_name).is_file()]:
            raise UserError(
                f'{folder / missing[0]}: no such image; {len(missing)} of {self.labels} are missing'
            )
        labels = {name: label for label, name in enumerate(classes)}
        items = [_item(index, folder, image, labels) for index, image in enumerate(images)]
        self._report(sum(box.name in labels for i in images for box in i.boxes), items)
        return items

    def _report(self, stored: int, items: list[dict]) -> None:
        kept = sum(len(item['instances']) for item in items)
        advice = 'Boxes are [x, y, width, height] in pixels'
        if not kept:
            raise UserError(f'{self.labels}: has no box of over a pixel inside an image. {advice}')
        if kept < stored:
            left_out = f'{stored - kept} boxes with at most a pixel inside their image'
            print_log(f'{self.labels}: leaving out {left_out}. {advice}.', 'current')

    def prepare_data(self, idx: int) -> Any:
        """Run the pipeline, once the image is known to be the one that was labelled."""
        item = self.get_data_info(idx)
        with open_image(item['img_path']) as image:
            # mmdet's loader applies the EXIF orientation, of which 5 to 8 are quarter turns.
            width, height = image.size[:: -1 if orientation(image) > 4 else 1]
        if (width, height) != (item['width'], item['height']):
            raise UserError(
                f'{item["img_path"]}: is {width}x{height} when shown, but {self.labels} has '
                f'boxes for {item["width"]}x{item["height"]}'
            )
        return self.pipeline(item)


def _item(index: int, folder: Path, image: LabelledImage, labels: dict[str, int]) -> dict:
    def is_visible(box: Box) -> bool:
        x1, y1, x2, y2 = box.corners
        return min(x2, image.width) - max(x1, 0) > 1 and min(y2, image.height) - max(y1, 0) > 1

    instances = [
        dict(bbox=box.corners, bbox_label=labels[box.name], ignore_flag=int(box.crowd))
        for box in image.boxes
        if box.name in labels and is_visible(box)
    ]
    path, size = str(folder / image.file_name), dict(height=image.height, width=image.width)
    return dict(img_id=index, img_path=path, instances=instances, **size)
