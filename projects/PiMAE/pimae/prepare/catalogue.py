"""Finding a public set's files by their structure, however deep they lie and in any case."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache, partial
from pathlib import Path

from pimae.errors import UserError
from pimae.io.text import list_files, read_text


def _by_ending(files: list[Path], names: int) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for path in files:
        index['/'.join(path.parts[-names:]).casefold()].append(path)
    return index


class Catalogue:
    """The files below a source folder, and below a second one for the set's lists and tables."""

    def __init__(self, source: Path, metadata: Path | None = None) -> None:
        self.source = source
        self.files = list_files(source.absolute())
        self._metadata = _by_ending(list_files(metadata) if metadata else [], 1)
        self._index = cache(partial(_by_ending, self.files))

    def find(self, ending: str) -> Path | None:
        """The one file whose path ends in these ``/``-separated names, if there is one."""
        key = ending.casefold()
        found = self._metadata.get(key) or self._index(key.count('/') + 1).get(key, [])
        if len(found) > 1:
            raise UserError(f'{found[0]} and {found[1]}: two of one file; expected one')
        return found[0] if found else None

    def need(self, ending: str, advice: str = '') -> Path:
        """As ``find``, for a file that must be there."""
        if (path := self.find(ending)) is None:
            raise UserError(f'{self.source}: has no {ending}. {advice}'.rstrip('. '))
        return path

    def existing(self, *endings: str) -> list[Path]:
        """Those of the files that are there."""
        return [path for path in map(self.find, endings) if path]

    def match(self, pattern: str) -> list[re.Match[str]]:
        """The matches of a regular expression with the ends of the files' paths, in lower case."""
        search = re.compile(f'(?:^|/)(?:{pattern})$').search
        return [found for path in self.files if (found := search(path.as_posix().casefold()))]


def read_splits(lists: Mapping[str, Path], pattern: str) -> dict[str, str]:
    """The split of each name in lists of one name a line. Numbers get six digits.

    Args:
        lists: The file of each split. Lines of words without digits before the names are titles.
        pattern: A regular expression for a name, in lower case.
    """
    splits: dict[str, str] = {}
    for split, path in lists.items():
        for number, line in enumerate(read_text(path).casefold().split('\n'), 1):
            name = line.partition('#')[0].strip().strip('",;').strip()
            if not name or (not re.search(r'\d', name) and split not in splits.values()):
                continue
            if not re.fullmatch(pattern, name, re.ASCII):
                raise UserError(f'{path}, line {number}: {name[:40]!r} is not the name of a frame')
            if splits.setdefault(name.zfill(6), split) != split:
                raise UserError(f'{path}, line {number}: {name} is in another split too')
    return splits


def keep_listed(splits: Mapping[str, str], present: Collection[str], noun: str) -> dict[str, str]:
    """The listed names that are present, with their splits. Prints how many others there are."""
    kept = {name: split for name, split in splits.items() if name in present}
    if len(kept) < len(splits):
        print(f'Only {len(kept)} of the {len(splits)} listed {noun} are there: this is a subset')
    if unlisted := sorted(set(present) - set(kept)):
        print(f'Left out {len(unlisted)} {noun} that no split lists, such as {unlisted[0]}')
    return kept
