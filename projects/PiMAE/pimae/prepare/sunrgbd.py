"""``pimae prepare sunrgbd``: from the raw release, or from a ``sunrgbd_trainval`` folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io import sunrgbd
from pimae.io.arrays import as_array, read_mat
from pimae.io.images import encode_color, read_color, read_depth
from pimae.io.sunrgbd import CLASSES, Annotation, Calibration, Entry
from pimae.prepare.catalogue import Catalogue, keep_listed, read_splits
from pimae.prepare.indoor import Frame, Objects, sample_cloud, sample_indices, write_indoor_set
from pimae.prepare.objects import image_box
from pimae.prepare.writer import Task

_METADATA = {
    'v2': ('SUNRGBDMeta3DBB_v2.mat', 'SUNRGBDMeta2DBB_v2.mat'),
    'v1': ('SUNRGBDMeta.mat',),
}
_LABEL_FOLDERS = {'v2': 'label', 'v1': 'label_v1'}
_FRAME_FILE = re.compile(r'(.+?)/((?:image|depth|extrinsics)/[^/]+|intrinsics\.txt)')
_ADVICE = 'It is a download of its own: put it below SRC, or give its folder as --metadata'
_DROPPED = {
    'class': 'of other classes',
    'benchmark': "that the benchmark's scripts lose (--all-boxes keeps them)",
    'incomplete': 'with a missing or non-finite number',
    'unseen': 'without a 2D box and out of view',
}


def prepare_sunrgbd(
    source: Path,
    out: Path,
    metadata: Path | None = None,
    labels: str | None = None,
    all_boxes: bool = False,
    subset: bool = False,
) -> None:
    """Convert the raw release if it is below ``source``, or else a ``sunrgbd_trainval`` folder.

    Args:
        source: Holds either, at any depth.
        out: The set's folder.
        metadata: Holds the toolbox and the label files, if ``source`` does not.
        labels: ``'v1'``, ``'v2'`` or ``'none'``. By default v2, or none if there are no labels.
        all_boxes: Keep the boxes that the benchmark's scripts lose.
        subset: Count listed frames that are wholly absent, rather than call them bad.
    """
    catalogue = Catalogue(source, metadata)
    raw = bool(catalogue.match(r'(kv1|kv2|xtion|realsense)/.+/depth/[^/]+\.png'))
    if not raw and not catalogue.match(r'calib/\d{6}\.txt'):
        raise UserError(
            f'{source}: holds neither the unpacked SUNRGBD.zip (kv1, kv2, xtion, realsense) '
            'nor a sunrgbd_trainval folder (image, depth, calib)'
        )
    if all_boxes and not raw:
        raise UserError(
            f'{source}: its label files lack the lost boxes; --all-boxes needs the release'
        )
    if raw:
        versions = [version for version, names in _METADATA.items() if catalogue.existing(*names)]
    else:
        versions = [v for v, name in _LABEL_FOLDERS.items() if catalogue.match(name + r'/\d+\.txt')]
    if labels is None and not versions:
        print('Found no labels, so this set will serve pre-training only')
    labels = labels or ('v2' if versions else 'none')
    if labels != 'none' and labels not in versions:
        wanted = _METADATA[labels][0] if raw else f'{_LABEL_FOLDERS[labels]}/'
        choices = ' or '.join([*versions, 'none'])
        raise UserError(
            f'{source}: has no {wanted} for labels {labels}. Add it, or use --labels {choices}'
        )

    converter = _Converter(catalogue, labels, all_boxes, subset)
    if not raw:
        tasks = converter.from_trainval()
    else:
        tasks = converter.from_release(labels if labels != 'none' else next(iter(versions), None))
    recipe = {
        'kind': 'sunrgbd',
        'layout': 'release' if raw else 'sunrgbd_trainval',
        'labels': labels,
        'all_boxes': all_boxes,
    }
    report = partial(_print_counts, recipe)
    write_indoor_set(out, tasks, CLASSES, recipe=recipe, source=source, report=report)


@dataclass(frozen=True)
class _Converter:
    catalogue: Catalogue
    labels: str
    all_boxes: bool
    subset: bool

    def _wanted(self, splits: dict[str, str], present: set[str]) -> dict[str, str]:
        # The set is one download, so an absent frame is a fault unless the user expects it.
        return keep_listed(splits, present if self.subset else present | set(splits), 'frames')

    def from_trainval(self) -> list[Task[Frame]]:
        lists = {split: self.catalogue.need(f'{split}_data_idx.txt') for split in ('train', 'val')}
        found = self.catalogue.match(r'(?:image|depth|calib)/(\d{6})\.(?:jpg|mat|txt)')
        tasks = []
        for name, split in self._wanted(read_splits(lists, r'\d+'), {f[1] for f in found}).items():
            files = [f'image/{name}.jpg', f'depth/{name}.mat', f'calib/{name}.txt']
            files += [] if self.labels == 'none' else [f'{_LABEL_FOLDERS[self.labels]}/{name}.txt']
            make = partial(self._read_trainval, name, files)
            tasks.append(Task(name, split, make, self.catalogue.existing(*files)))
        return tasks

    def _read_trainval(self, name: str, files: list[str]) -> Frame:
        image, cloud, calib, *labels = map(self.catalogue.need, files)
        points = as_array(read_mat(cloud, 'instance'), (-1, 6), cloud)
        # MATLAB's arrays go column by column; reordering all of one would cost more than this.
        points = points[sample_indices(len(points), name)] if len(points) else points
        annotations = sunrgbd.read_label_file(labels[0]) if labels else []
        return self._frame(image, sunrgbd.read_calib_file(calib), annotations, lambda *_: points)

    def from_release(self, version: str | None) -> list[Task[Frame]]:
        """Frames numbered as in a version's metadata, or named after their folders without it."""
        splits = sunrgbd.read_split(self.catalogue.need('allsplit.mat', _ADVICE))
        folders: dict[str, dict[str, Path]] = defaultdict(dict)
        for path in self.catalogue.files:
            found = _FRAME_FILE.fullmatch(sunrgbd.release_key(path) or '')
            if found and (first := folders[found[1]].setdefault(found[2], path)) != path:
                raise UserError(f'{first} and {path}: two of one file; expected one')
        present = {folder for folder in folders if not folder.endswith('/fullres')}
        if version is None:
            tasks = []
            for folder, split in keep_listed(splits, present, 'frames').items():
                name, files = folder.replace('/', '-'), folders[folder]
                make = partial(self._read_folder, name, folder, files)
                tasks.append(Task(name, split, make, list(files.values())))
            return tasks

        tables = [self.catalogue.need(name, _ADVICE) for name in _METADATA[version]]
        wanted, tasks = self._wanted(splits, present), []
        for number, entry in enumerate(sunrgbd.read_metadata(*tables), 1):
            folder, name = entry.depth.rsplit('/', 2)[0], f'{number:06d}'
            if folder not in splits:
                raise UserError(f'{entry.calibration.origin}: {folder} is not in allsplit.mat')
            if folder in wanted:
                make = partial(self._read_entry, name, entry, folders[folder])
                tasks.append(Task(name, wanted[folder], make, [*tables, *folders[folder].values()]))
            present.discard(folder)
        if unknown := sorted(present & set(splits)):
            raise UserError(f'{tables[0]}: lacks {len(unknown)} frames, such as {unknown[0]}')
        return tasks

    def _read_entry(self, name: str, entry: Entry, files: dict[str, Path]) -> Frame:
        def find(key: str) -> Path:
            if (path := files.get('/'.join(key.split('/')[-2:]))) is None:
                raise UserError(f'{self.catalogue.source}: has no {key}. For a part, use --subset')
            return path

        cloud = partial(_back_project, name, find(entry.depth))
        return self._frame(find(entry.color), entry.calibration, entry.annotations, cloud)

    def _read_folder(self, name: str, folder: str, files: dict[str, Path]) -> Frame:
        def last(start: str, ending: str) -> Path:
            keys = [key for key in files if key.startswith(start) and key.endswith(ending)]
            if not keys:
                raise UserError(f'{self.catalogue.source}: has no {folder}/{start}*{ending}')
            return files[max(keys)]  # as the toolbox chooses among several extrinsics

        texts = last('intrinsics', '.txt'), last('extrinsics/', '.txt')
        cloud = partial(_back_project, name, last('depth/', '.png'))
        return self._frame(
            last('image/', '.jpg'), sunrgbd.read_frame_calibration(*texts), [], cloud
        )

    def _frame(
        self,
        image: Path,
        calibration: Calibration,
        annotations: list[Annotation],
        cloud: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Frame:
        color = read_color(image)
        camera = calibration.camera(color.shape[0], color.shape[1], image)
        frame = partial(Frame, encode_color(color, image), cloud(color, camera), camera)
        if self.labels == 'none':
            return frame()
        rows, dropped = [], []
        for name, box, box_2d, in_benchmark in annotations:
            if name not in CLASSES:
                dropped.append(('class', name))
            elif box is None or not np.isfinite(box).all():
                dropped.append(('incomplete', name))
            elif not (in_benchmark or self.all_boxes):
                dropped.append(('benchmark', name))
            elif box_2d is None and (box_2d := image_box(box, camera, *color.shape[:2])) is None:
                dropped.append(('unseen', name))
            else:
                rows.append((CLASSES.index(name), *box, *box_2d))
        table = np.reshape(rows, (-1, 12))
        objects = Objects(table[:, 0].astype(int), table[:, 1:8], table[:, 8:])
        return frame(objects, {'dropped_boxes': dropped})


def _back_project(name: str, path: Path, color: np.ndarray, camera: np.ndarray) -> np.ndarray:
    depth = read_depth(path, 'sunrgbd')
    if depth.shape != color.shape[:2]:
        raise UserError(f'{path}: is not the size of its colour image')
    return sample_cloud(depth, color, camera, name)


def _print_counts(recipe: dict, items: list[dict]) -> None:
    kept = sum(len(item['instances']) for item in items)
    print(f'SUN RGB-D from the {recipe["layout"]}, labels {recipe["labels"]}: {kept} boxes kept')
    dropped = Counter(reason for item in items for reason, _ in item.get('dropped_boxes', ()))
    for reason, words in _DROPPED.items():
        if dropped[reason]:
            print(f'  dropped {dropped[reason]} {words}')
