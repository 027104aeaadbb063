"""3D box labels: a table, or a folder of labelCloud files."""

import csv
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from pimae.errors import UserError
from pimae.io.text import LARGE_FILE, list_files, parse_number, read_json, read_text

MAX_BOXES = 256
_MAX_METRES = 100
_SIZES = ('length', 'width', 'height')
_COLUMNS = ('frame', 'class', 'x', 'y', 'z', *_SIZES, 'yaw')
_DEGREES = r'(?<=yaw)[\W_]*deg(rees)?\W*$'
_UNIT = rf'{_DEGREES}|[\s_(\[]+(m|rad|radians)[)\]]?$'


@dataclass(frozen=True)
class Label:
    """One box, in whatever frame its file uses.

    Attributes:
        name: Its class.
        centre: (3,) metres.
        edges: (3, 3), whose rows are its full length, width and height as vectors.
        origin: The file and line or object, for messages.
    """

    name: str
    centre: np.ndarray
    edges: np.ndarray
    origin: str

    def __post_init__(self) -> None:
        if not self.name or not self.name.isprintable():
            raise UserError(f'{self.origin}: the class name is empty or holds control characters')
        if not (np.abs([self.centre, *self.edges]) < _MAX_METRES).all():
            raise UserError(f'{self.origin}: a value is over {_MAX_METRES}. Boxes are in metres')
        if np.linalg.norm(self.edges, axis=1).min() < 1e-4:
            raise UserError(f'{self.origin}: length, width and height must be positive')


def read_labels(path: Path) -> dict[str, list[Label]]:
    """The boxes of each frame, by its name as written. A frame may be labelled as empty."""
    frames: dict[str, list[Label]] = {}
    spellings: dict[str, str] = {}
    for frame, labels in _read_label_cloud(path) if path.is_dir() else _read_table(path):
        frames.setdefault(frame, []).extend(labels)
        if len(frames[frame]) > MAX_BOXES:
            raise UserError(f'{path}: frame {frame} is over the limit of {MAX_BOXES} boxes')
        for label in labels:
            letters = re.sub(r'[\s._-]', '', unicodedata.normalize('NFKC', label.name).casefold())
            first = spellings.setdefault(letters, label.name)
            if first != label.name:
                raise UserError(f'{label.origin}: {label.name!r} is spelled {first!r} elsewhere')
    if not spellings:
        raise UserError(f'{path}: no boxes in it')
    return frames


def _finite(value: object, where: str) -> float:
    number = parse_number(value, where)
    if not abs(number) < 1e9:
        raise UserError(f'{where}: {number} is huge or not finite')
    return number


def _class_name(text: str) -> str:
    return unicodedata.normalize('NFC', ' '.join(text.split()))


def _edges(sizes: list[float], roll: float, pitch: float, yaw: float) -> np.ndarray:
    """The (3, 3) edges of a box turned about x, then y, then z. A negative size counts as none."""
    edges = np.diag(sizes).clip(min=0)
    for angle, (i, j) in ((roll, (1, 2)), (pitch, (2, 0)), (yaw, (0, 1))):
        if angle:
            cos, sin = math.cos(angle), math.sin(angle)
            edges[:, [i, j]] = edges[:, [i, j]] @ [[cos, sin], [-sin, cos]]
    return edges


def _table_rows(path: Path) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Each row's place, its cells by column, and whether the header puts yaw in degrees."""
    text = read_text(path, LARGE_FILE)
    missing = list(_COLUMNS)
    for delimiter in ',;\t|':
        rows = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            while missing and rows.line_num < 20:
                header = [cell.strip().lower()[:80] for cell in next(rows)]
                names = [re.sub(_UNIT, '', cell) for cell in header]
                missing = min(missing, [name for name in _COLUMNS if name not in names], key=len)
        except (StopIteration, csv.Error):
            continue
        if not missing:
            break
    else:
        raise UserError(f'{path}: found no header with the columns {", ".join(missing)}')
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise UserError(f'{path}: two columns are named {twice[0]}')
    degrees = bool(re.search(_DEGREES, header[names.index('yaw')]))
    used = max(index for index, name in enumerate(names) if name) + 1
    try:
        for row in rows:
            where, cells = f'{path}, line {rows.line_num}', [cell.strip() for cell in row]
            if any(cells[used:]):
                raise UserError(f'{where}: more cells than the header has. Decimal commas?')
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield where, dict(zip(names, cells + [''] * used, strict=False)), degrees
    except csv.Error as error:
        raise UserError(f'{path}, line {rows.line_num}: {error}') from None


def _read_table(path: Path) -> Iterator[tuple[str, list[Label]]]:
    for where, row, degrees in _table_rows(path):
        if not row['frame']:
            raise UserError(f'{where}: names no frame')
        if not any(row[name] for name in _COLUMNS[1:]):
            yield row['frame'], []
            continue
        *values, yaw = (_finite(row[name], f'{where}, {name}') for name in _COLUMNS[2:])
        if not degrees and abs(yaw) > 2 * math.pi + 0.02:
            raise UserError(f'{where}: yaw {yaw:g} is not radians. For degrees, head it yaw_deg')
        edges = _edges(values[3:], 0, 0, math.radians(yaw) if degrees else yaw)
        yield row['frame'], [Label(_class_name(row['class']), np.array(values[:3]), edges, where)]


def _read_label_cloud(folder: Path) -> Iterator[tuple[str, list[Label]]]:
    settings = folder / '_classes.json'
    stated = read_json(settings) if settings.exists() else None
    form = stated.get('format') if isinstance(stated, dict) else None

    def radians(angle: float) -> float:
        if angle and form not in ('centroid_abs', 'centroid_rel'):
            raise UserError(
                f"{settings}: must give the format, 'centroid_abs' (degrees) or 'centroid_rel' "
                '(radians). labelCloud writes this file beside its labels'
            )
        return math.radians(angle) if form == 'centroid_abs' else angle

    files = [path for path in list_files(folder) if path.suffix.lower() == '.json']
    if not set(files) - {settings}:
        raise UserError(f"{folder}: no labelCloud files in its 'centroid' or 'vertices' format")
    for path in files:
        if path.name == settings.name:
            continue
        content = read_json(path, 2**22)
        objects = content.get('objects') if isinstance(content, dict) else None
        if not isinstance(objects, list):
            raise UserError(f"{path}: not a labelCloud file, which has a list of 'objects'")
        frame = path.relative_to(folder).with_suffix('').as_posix()
        numbered = enumerate(objects[: MAX_BOXES + 1], 1)
        yield frame, [_label_cloud_box(box, f'{path}, object {i}', radians) for i, box in numbered]


def _label_cloud_box(box: Any, where: str, radians: Callable[[float], float]) -> Label:
    def numbers(part: str, keys: Any) -> list[float]:
        fields = box[part] if isinstance(box.get(part), Mapping) else {}
        return [_finite(fields.get(key), f'{where}, {part}.{key}') for key in keys]

    if not isinstance(box, dict) or not isinstance(box.get('name'), str):
        raise UserError(f"{where}: has no 'name'")
    if 'vertices' not in box:
        edges = _edges(numbers('dimensions', _SIZES), *map(radians, numbers('rotations', 'xyz')))
        return Label(_class_name(box['name']), np.array(numbers('centroid', 'xyz')), edges, where)
    rows = box['vertices'] if isinstance(box['vertices'], list) else []
    if len(rows) != 8 or not all(isinstance(row, list) and len(row) == 3 for row in rows):
        raise UserError(f"{where}: 'vertices' must be eight corners of three numbers")
    corners = np.array([[_finite(value, where) for value in row] for row in rows])
    edges = corners[[3, 1, 4]] - corners[0]
    lengths = np.linalg.norm(edges, axis=1)
    if (np.abs(np.triu(edges @ edges.T, 1)) > 0.02 * np.outer(lengths, lengths)).any():
        raise UserError(f"{where}: the corners are not those of a box in labelCloud's order")
    return Label(_class_name(box['name']), corners.mean(0), edges, where)
