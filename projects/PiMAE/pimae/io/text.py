"""Folders, text and numbers as people save them."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from pimae.errors import UserError

SMALL_FILE = 2**18
LARGE_FILE = 2**26
_NUMBER = re.compile(r'[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(inf|nan)', re.I)


def list_files(folder: Path) -> list[Path]:
    """Every file below a folder, sorted, without hidden ones and macOS's ``__MACOSX`` copies.

    Links are followed, except those that lead back to a folder above them.
    """
    if not folder.is_dir():
        raise UserError(f'{folder}: not a folder')

    def walk(here: Path, above: tuple[Path, ...]) -> list[Path]:
        real = here.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):
            return []
        found = []
        for entry in sorted(os.scandir(here), key=lambda entry: entry.name):
            if not entry.name.startswith('.') and entry.name != '__MACOSX':
                path = here / entry.name
                found += walk(path, (*above, real)) if entry.is_dir() else [path]
        return found

    return walk(folder, ())


def read_text(path: Path, limit: int = SMALL_FILE) -> str:
    """A UTF-8 file of at most ``limit`` bytes."""
    if not path.is_file():
        raise UserError(f'{path}: no such file')
    if path.stat().st_size > limit:
        raise UserError(f'{path}: over the limit of {limit:,} bytes for this kind of file')
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError:
        raise UserError(f'{path}: not UTF-8 text. Save it as UTF-8') from None


def read_json(path: Path, limit: int = SMALL_FILE) -> Any:
    """The content of a JSON file of at most ``limit`` bytes."""
    text = read_text(path, limit)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f'{path}: not valid JSON ({error})') from None


def parse_number(value: object, where: object) -> float:
    """A number with a decimal point or comma, possibly not finite. ``where`` names its place."""
    text = str(value).strip().replace('\N{MINUS SIGN}', '-') if np.isscalar(value) else ''
    if not _NUMBER.fullmatch(text):
        raise UserError(f'{where}: expected a number, found {repr(text[:40]) if text else "none"}')
    return float(text.replace(',', '.'))


def parse_numbers(line: str, where: object) -> list[float]:
    """The numbers on a line, between spaces, semicolons, commas or brackets."""
    words = re.findall(r'[^\s;\[\]()"]+', line)
    if len(words) < 2 or not all(_NUMBER.fullmatch(word) and word[-1] != ',' for word in words):
        words = [part for word in words for part in word.split(',') if part]
    return [parse_number(word, where) for word in words]


def read_rows(path: Path, limit: int = SMALL_FILE) -> list[list[float]]:
    """The numbers on each line of a text file, less blank lines, ``#`` comments and titles."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path, limit).split('\n'), 1):
        line = line.partition('#')[0]
        if not rows and re.match(r'\W*(?!inf\b|nan\b)[^\W\d]', line, re.I):
            continue
        if row := parse_numbers(line, f'{path}, line {number}'):
            rows.append(row)
    return rows


def read_numbers(path: Path) -> np.ndarray:
    """All the numbers of a small text file, as one flat array."""
    return np.array([value for row in read_rows(path) for value in row])
