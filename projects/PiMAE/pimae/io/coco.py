"""2D boxes: COCO files in their usual folder layouts, and the boxes of a prepared indoor set."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from pimae.errors import UserError
from pimae.io.infos import read_infos
from pimae.io.text import read_json

_LIMIT = 2**30  # COCO's own training file takes half of it
_SPLIT_WORDS = {'train': {'train', 'training'}, 'val': {'val', 'valid', 'validation'}}
_OTHER_TASKS = {'captions', 'keypoints', 'panoptic', 'stuff'}


class Box(NamedTuple):
    name: str
    corners: list[float]  # x1, y1, x2, y2 in pixels
    crowd: bool


class LabelledImage(NamedTuple):
    file_name: str
    height: int
    width: int
    boxes: list[Box]


class BoxLabels(NamedTuple):
    classes: list[str]
    images: list[LabelledImage]


def _is_of(split: str, path: Path, root: Path) -> bool:
    words = set(re.findall('[a-z]+', str(path.relative_to(root)).lower()))
    hidden = any(part.startswith(('.', '__MACOSX')) for part in path.relative_to(root).parts)
    return bool(words & _SPLIT_WORDS[split]) and not words & _OTHER_TASKS and not hidden


def find_labels(root: Path, split: str) -> Path | None:
    """The one JSON file, at most a folder down, that is named for ``split``; else an info file."""
    found = [p for p in (*root.glob('*.json'), *root.glob('*/*.json')) if _is_of(split, p, root)]
    if len(found) > 1:
        first, second = sorted(path.relative_to(root) for path in found)[:2]
        raise UserError(
            f'{root}: both {first} and {second} could be the {split} labels. Choose with '
            f'--cfg-options {split}_dataloader.dataset.ann_file=FILE'
        )
    infos = root / f'sunrgbd_infos_{split}.pkl'
    return found[0] if found else infos if infos.is_file() else None


def find_images(root: Path, split: str, labels: Path, file_name: str) -> Path:
    """The one folder, among the usual places, that holds the image called ``file_name``."""
    named = [p for p in (*root.glob('*'), *root.glob('images/*')) if _is_of(split, p, root)]
    places = [root, labels.parent, root / 'sunrgbd_trainval/image', root / 'images', *named]
    places += [place / 'images' for place in named]
    found = {(p / file_name).resolve(): p for p in places if (p / file_name).is_file()}
    if len(found) != 1:
        where = f'in {" and in ".join(map(str, found.values()))}' if found else f'not below {root}'
        raise UserError(
            f'{labels}: its image {file_name} is {where}. Name the folder with '
            f'--cfg-options {split}_dataloader.dataset.image_folder=DIR'
        )
    return next(iter(found.values()))


def read_box_labels(path: Path) -> BoxLabels:
    """The classes, in the order of their ids, and the images of a COCO file or an info file."""
    is_infos = path.suffix == '.pkl'
    content = read_infos(path) if is_infos else read_json(path, _LIMIT)
    try:
        return _from_infos(content) if is_infos else _from_coco(content)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f'an entry has no {error}' if isinstance(error, KeyError) else error
        raise UserError(f'{path}: not a file of 2D boxes: {cause}') from None


def _from_infos(infos: dict) -> BoxLabels:
    names = {label: name for name, label in infos['metainfo']['categories'].items()}
    images = []
    for item in infos['data_list']:
        if item.get('labelled', True):
            image, objects = item['images']['CAM0'], item.get('instances', [])
            boxes = [Box(names[o['bbox_label']], list(o['bbox']), False) for o in objects]
            images.append(LabelledImage(image['img_path'], image['height'], image['width'], boxes))
    return BoxLabels([names[label] for label in sorted(names)], images)


def _by_id(entries: list[dict], kind: str) -> dict[Any, dict]:
    if repeated := [id for id, count in Counter(e['id'] for e in entries).items() if count > 1]:
        raise ValueError(f'two {kind} have the id {repeated[0]!r}')
    return {entry['id']: entry for entry in entries}


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _from_coco(document: dict) -> BoxLabels:
    if not isinstance(document, dict):
        raise ValueError("expected an object with 'images', 'annotations' and 'categories'")
    categories = _by_id(document['categories'], 'categories')
    names = {id: str(category['name'] or '').strip() for id, category in categories.items()}
    if unnamed := [id for id, name in names.items() if not name]:
        raise ValueError(f'category {unnamed[0]!r} has no name')
    images = {
        id: LabelledImage(i['file_name'].replace('\\', '/'), int(i['height']), int(i['width']), [])
        for id, i in _by_id(document['images'], 'images').items()
    }
    for number, entry in enumerate(document['annotations'], 1):
        for key, known in (('image_id', images), ('category_id', names)):
            if entry[key] not in known:
                raise ValueError(f'annotation {number} has the unknown {key} {entry[key]!r}')
        box = [_number(value) for value in entry['bbox']]
        if len(box) != 4 or not math.isfinite(sum(box)) or min(box[2:]) < 0:
            raise ValueError(
                f'annotation {number} has the bbox {entry["bbox"]}, not [x, y, width, height]'
            )
        corners = [*box[:2], box[0] + box[2], box[1] + box[3]]
        crowd = bool(int(entry.get('iscrowd') or entry.get('ignore') or 0))
        images[entry['image_id']].boxes.append(Box(names[entry['category_id']], corners, crowd))
    return BoxLabels(list(dict.fromkeys(names[id] for id in sorted(names))), list(images.values()))
