"""Text files with one object a line: its class, then its numbers."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.io.text import parse_numbers, read_text


def read_objects(path: Path, counts: tuple[int, ...]) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each object's place (for messages), class, and one of ``counts`` finite numbers.

    Blank lines and ``#`` comments are passed over, as are titles before the first object.
    """
    started = False
    for number, line in enumerate(read_text(path).split('\n'), 1):
        found = re.match(r'[\s,;"]*([^\s,;"]+)[\s,;"]*(.*)', line.partition('#')[0])
        if not found or not (started or re.search(r'\b\d', found[2])):
            continue
        started, where = True, f'{path}, line {number}'
        row = parse_numbers(found[2], where)
        if len(row) not in counts:
            raise UserError(f'{where}: expected a class and {counts[0]} numbers, found {len(row)}')
        yield where, found[1], as_array(row, (-1,), where)
