"""ScanNet's annotation files."""

import csv
import re
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.io.images import open_image
from pimae.io.text import LARGE_FILE, parse_number, parse_numbers, read_json, read_text

# The 18 classes of the detection benchmark, as ids of the NYU40 label set.
NYU40_IDS = (3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 24, 28, 33, 34, 36, 39)


def read_label_table(path: Path) -> dict[str, int]:
    """The NYU40 id of each raw category in ``scannetv2-labels.combined.tsv``."""
    text = read_text(path)
    header = re.search(r'^.*raw_category[ "]*([\t;,]).*nyu40id.*', text, re.M | re.I)
    if not header:
        raise UserError(f'{path}: expected a table with the columns raw_category and nyu40id')
    lines = [header[0].casefold(), *text[header.end() :].split('\n')]
    table = {}
    try:
        for cells in csv.DictReader(lines, delimiter=header[1], restval='', restkey=''):
            row = {name.strip(): cell.strip() for name, cell in cells.items() if name}
            if category := row.get('raw_category'):
                where = f'{path}, nyu40id of {category!r}'
                if (number := parse_number(row.get('nyu40id'), where)) not in range(41):
                    raise UserError(f'{where}: expected 0 to 40, found {number:g}')
                table[category] = int(number)
    except csv.Error as error:
        raise UserError(f'{path}: not a table ({error})') from None
    return table


def read_alignment(path: Path) -> np.ndarray:
    """The (4, 4) motion from a scan to its room's axes, stated in the scan's text file."""
    for line in read_text(path).splitlines():
        key, _, value = line.partition('=')
        if key.strip() == 'axisAlignment':
            return as_array(parse_numbers(value, path), (16,), path).reshape(4, 4)
    raise UserError(f'{path}: has no axisAlignment line')


def read_segments(path: Path, vertices: int) -> np.ndarray:
    """The (N,) segment of each of a mesh's N vertices."""
    document = read_json(path, LARGE_FILE)
    segments = document.get('segIndices') if isinstance(document, dict) else None
    return as_array(segments, (vertices,), f'{path}, segIndices')


def read_aggregation(path: Path) -> list[tuple[int, str, list[int]]]:
    """Each object's number (from 1), raw category and segments."""
    document = read_json(path, LARGE_FILE)
    try:
        return [
            (int(group['objectId']) + 1, str(group['label']), list(map(int, group['segments'])))
            for group in document['segGroups']
        ]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UserError(f'{path}: expected segGroups with objectId, label and segments') from None


def read_instance_image(path: Path) -> np.ndarray:
    """The (H, W) uint16 image whose values are 1000 times a NYU40 id plus an object's number."""
    with open_image(path) as image:
        if image.mode[0] != 'I':
            raise UserError(f'{path}: instance images have one channel of 16 bits')
        return np.asarray(image).astype(np.uint16)
