"""Images grouped by class, in the layouts that few-shot benchmarks are passed around in."""

import csv
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pimae.errors import UserError
from pimae.io.class_splits import BENCHMARKS
from pimae.io.images import IMAGE_ENDINGS
from pimae.io.infos import read_pickle
from pimae.io.text import LARGE_FILE, list_files, read_text

# Each class's images: files, or (H, W, 3) uint8 RGB arrays.
Classes = dict[str, list[Path | np.ndarray]]

_FOLDERS = {'train': 'train', 'val': 'val', 'valid': 'val', 'validation': 'val', 'test': 'test'}
_PICKLES = {
    'cifar_fs': r'cifar[_-]fs_',
    'fc100': r'fc100_',
    'mini_imagenet': r'mini-imagenet-cache-|miniimagenet_category_split_(train_phase_(?=train))?',
}
_WAYS = 5  # the fewest classes worth holding out


def read_split(root: Path, split: str, benchmark: str | None = None) -> Classes:
    """The classes of ``train``, ``val`` or ``test``, sorted by name. No image is decoded.

    Args:
        benchmark: A key of ``BENCHMARKS``, whose standard split is then enforced. Without one the
            set's own split is used; a set that has none is divided by :func:`divide`.
    """
    if benchmark is not None and benchmark not in BENCHMARKS:
        raise UserError(f'{benchmark}: not a benchmark. Choose among {", ".join(BENCHMARKS)}')
    if not root.is_dir():
        raise UserError(f'{root}: no such folder. Give the images with --data')
    if _find_pickle(root, 'train', benchmark):
        return _pickled_split(root, split, benchmark)
    own: dict[str, list[str]] | None = None
    if stock := [p for p in (root, root / 'cifar-100-python') if (p / 'meta').is_file()]:
        pool = _read_cifar(stock[0])
    elif (root / 'train.csv').is_file():
        pool, own = _read_tables(root)
    else:
        pool, own = _read_folders(root)
    names = (BENCHMARKS[benchmark] if benchmark else own or divide(pool, root)).get(split, [])
    if missing := [name for name in names if name not in pool]:
        raise UserError(
            f'{root}: has no image of {len(missing)} of the {split} classes of '
            f'{benchmark or "its lists"}, such as {missing[0]}'
        )
    return {name: pool[name] for name in sorted(names)}


def divide(names: Collection[str], root: Path) -> dict[str, list[str]]:
    """The split of the first benchmark with these classes; else 64 : 16 : 20 by a hash of each."""
    for splits in BENCHMARKS.values():
        if set(names) == set().union(*splits.values()):
            return splits
    if len(names) < _WAYS + 2:
        raise UserError(
            f'{root}: has {len(names)} folders of images, and needs one for each of at least '
            f'{_WAYS + 2} classes: 2 to train on and {_WAYS} to test on'
        )
    order = sorted(names, key=lambda name: zlib.crc32(name.encode(errors='backslashreplace')))
    test, val = max(round(0.2 * len(names)), _WAYS), round(0.16 * len(names))
    held = test + (val if val >= _WAYS else 0)
    return {'test': order[:test], 'val': order[test:held], 'train': order[held:]}


def _grouped(names: Iterable[str], images: Iterable[Any]) -> Classes:
    classes: Classes = defaultdict(list)
    for name, image in zip(names, images, strict=True):
        classes[name].append(image)
    return dict(sorted(classes.items()))


def _read_fields(path: Path) -> dict:
    content = read_pickle(path)
    if not isinstance(content, dict):
        raise UserError(f'{path}: holds a {type(content).__name__}, not named arrays')
    return {k.decode('latin1') if isinstance(k, bytes) else k: v for k, v in content.items()}


def _read_cifar(folder: Path) -> Classes:
    """CIFAR-100's Python version. Both benchmarks pool its two files and split by class."""
    meta, *parts = (_read_fields(folder / name) for name in ('meta', 'train', 'test'))
    try:
        names = [meta['fine_label_names'][i] for part in parts for i in part['fine_labels']]
        planes = np.concatenate([part['data'] for part in parts]).reshape(-1, 3, 32, 32)
        return _grouped(names, planes.transpose(0, 2, 3, 1))
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"{folder}: not CIFAR-100's Python version ({error!r})") from None


def _find_pickle(root: Path, split: str, benchmark: str | None) -> Path | None:
    prefix = _PICKLES[benchmark] if benchmark else '|'.join(_PICKLES.values())
    pattern = re.compile(rf'({prefix})?{split}\.(pickle|pkl)', re.IGNORECASE)
    found = sorted(path for path in root.iterdir() if pattern.fullmatch(path.name))
    if len(found) > 1:
        raise UserError(f'{root}: both {found[0].name} and {found[1].name} hold a {split} split')
    return found[0] if found else None


def _pickled_split(root: Path, split: str, benchmark: str | None) -> Classes:
    path = _find_pickle(root, split, benchmark)
    classes = _read_pickled(path, split) if path else {}
    if benchmark and len(classes) != len(standard := BENCHMARKS[benchmark][split]):
        raise UserError(
            f'{path or root}: has {len(classes)} {split} classes, but {benchmark} has '
            f'{len(standard)}'
        )
    return classes


def _read_pickled(path: Path, split: str) -> Classes:
    fields = _read_fields(path)
    try:
        images = np.asarray(fields['image_data' if 'class_dict' in fields else 'data'])
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] != 3:
            raise ValueError(f'its images are {images.dtype} {images.shape}')
        if 'class_dict' in fields:
            return {str(k): list(images[v]) for k, v in sorted(fields['class_dict'].items())}
        # These files name no classes, and some number each split from 0.
        return _grouped((f'{split}-{int(label):03d}' for label in fields['labels']), images)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path}: expected N x H x W x 3 bytes as 'data' with 'labels', or as 'image_data' "
            f"with 'class_dict' ({error!r})"
        ) from None


def _read_tables(root: Path) -> tuple[Classes, dict[str, list[str]]]:
    """``train.csv``, ``val.csv`` and ``test.csv``, beside the images or a folder ``images``."""
    folder = root / 'images' if (root / 'images').is_dir() else root
    paths = {split: root / f'{split}.csv' for split in ('train', 'val', 'test')}
    tables = {split: _read_table(path) for split, path in paths.items() if path.is_file()}
    rows = [row for table in tables.values() for row in table]
    pool = _grouped((label for _, label in rows), (folder / name for name, _ in rows))
    return pool, {split: list({label for _, label in table}) for split, table in tables.items()}


def _read_table(path: Path) -> list[tuple[str, str]]:
    """The file name and label of each row below the header."""
    text = read_text(path, LARGE_FILE)
    for delimiter in ',;\t':
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise UserError(f'{path}, line {reader.line_num}: {error}') from None
        for start, (_, row) in enumerate(rows, 1):
            header = [re.sub(r'[\s_]', '', cell).lower() for cell in row]
            if header.count('filename') == header.count('label') == 1:
                return _pick(path, rows[start:], header.index('filename'), header.index('label'))
    raise UserError(f'{path}: has no header with the columns filename and label')


def _pick(path: Path, rows: list, name: int, label: int) -> list[tuple[str, str]]:
    picked = []
    for line, row in rows:
        if any(row):
            if len(row) <= max(name, label) or not (row[name] and row[label]):
                raise UserError(f'{path}, line {line}: needs both a filename and a label')
            picked.append((row[name].replace('\\', '/'), ' '.join(row[label].split())))
    return picked


def _read_folders(root: Path) -> tuple[Classes, dict[str, list[str]] | None]:
    """Each image belongs to its folder's class. Lists or folders named for splits give those."""
    images = [path for path in list_files(root) if path.suffix.lower() in IMAGE_ENDINGS]
    if loose := [path for path in images if path.parent == root]:
        raise UserError(f'{loose[0]}: is in no class folder')
    pool = _grouped((path.parent.name for path in images), images)
    lists = [*root.glob('train.txt'), *root.glob('splits/*/train.txt')]
    if len(lists) > 1:
        raise UserError(f'{root}: both {lists[0]} and {lists[1]} list the training classes')
    if lists:
        paths = {split: lists[0].with_stem(split) for split in ('train', 'val', 'test')}
        return pool, {split: _read_names(path) for split, path in paths.items() if path.is_file()}
    own: dict[str, list[str]] = defaultdict(list)
    for folder in {path.parent for path in images}:
        own[_FOLDERS.get(folder.parent.name.lower(), '')].append(folder.name)
    # An ordinary classification set repeats its classes in each folder, and is pooled.
    by_class = 'train' in own and len(own) > 1 and sum(map(len, own.values())) == len(pool)
    return pool, own if by_class and '' not in own else None


def _read_names(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]
