"""The one writer behind every converter: parallel, atomic, and able to continue.

A converter describes its frames as tasks that return the bytes of files; only this module
touches the output folder. A hidden journal there holds the recipe, then a line per finished frame.
"""

import json
import os
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from filelock import FileLock, Timeout
from tqdm import tqdm

from pimae.errors import UserError
from pimae.io.atomic import LEFTOVERS, write_bytes
from pimae.io.infos import FORMAT_VERSION
from pimae.io.threads import thread_map

T = TypeVar('T')

BAD_FRAMES = 'bad_frames.txt'
_JOURNAL = '.journal.jsonl'
_COMPLETE = {'complete': True}
_MAX_LISTED = 20


@dataclass(frozen=True)
class Task(Generic[T]):
    """One frame to convert.

    Attributes:
        name: Unique in the set; it appears in messages, and usually in file names.
        split: Such as ``'train'`` or ``'val'``.
        make: Does the work, in a thread. It raises ``UserError`` if the frame is bad.
        inputs: The files it reads. If one changes later, the set is a different one.
        settings: Whatever else decides this frame's files, to the same effect.
    """

    name: str
    split: str
    make: Callable[[], T]
    inputs: Sequence[Path] = ()
    settings: str = ''


class Output(NamedTuple):
    """A converted frame: a small JSON-ready record, and file contents by relative path."""

    record: Any
    files: Mapping[str, bytes]


def write_set(
    out: Path,
    tasks: Sequence[Task[Output]],
    index: Callable[[dict[str, list]], Mapping[str, bytes]],
    *,
    recipe: Mapping[str, Any],
    source: Path | None = None,
    faults: Sequence[str] = (),
) -> None:
    """Convert the frames that ``out`` still lacks, then write its index files.

    Args:
        out: Missing, empty, or left by a run with the same recipe and inputs.
        tasks: The frames, in the order of the index.
        index: Given the good frames' records by split, returns the index files by relative path.
        recipe: The kind of set and every option that changes its files, JSON-ready.
        source: The folder being read, which must not overlap ``out``.
        faults: Messages about bad frames that did not get as far as a task.

    Raises:
        UserError: After the good frames are indexed, if any frame was bad.
    """
    _check_request(out, tasks, source, faults)
    out.mkdir(parents=True, exist_ok=True)
    header = json.loads(json.dumps({'format': FORMAT_VERSION, **recipe}))
    try:
        with FileLock(out / '.lock', timeout=0):
            entries = _finished_frames(out, header, tasks)
            faults = [*faults, *_convert(out, header, tasks, entries)]
            if not entries:
                raise UserError(f'no frame could be prepared:\n{listing(faults)}')
            records: dict[str, list] = {task.split: [] for task in tasks}
            for task in tasks:
                if task.name in entries:
                    records[task.split].append(entries[task.name]['record'])
            for name, content in index(records).items():
                write_bytes(out / name, content)
            _conclude(out, records, faults)
    except Timeout:
        raise UserError(f'{out}: another `pimae prepare` is writing there') from None


def listing(lines: Sequence[str]) -> str:
    """The first of many messages, indented, and a count of the rest."""
    rest = [f'and {len(lines) - _MAX_LISTED} more'] if len(lines) > _MAX_LISTED else []
    return '\n'.join(f'  {line}' for line in [*lines[:_MAX_LISTED], *rest])


def _check_request(
    out: Path, tasks: Sequence[Task], source: Path | None, faults: Sequence[str]
) -> None:
    if source is not None:
        here, there = out.resolve(), source.resolve()
        if here.is_relative_to(there) or there.is_relative_to(here):
            raise UserError(f'{out}: overlaps the source {source}. Choose a folder outside it')
    if not _is_empty(out) and not (out / _JOURNAL).exists():
        raise UserError(f'{out}: holds other files. Choose a new or empty folder')
    if not tasks:
        raise UserError(f'{source or out}: no frames to prepare\n{listing(faults)}'.rstrip())
    # Names that differ only in case are one file on macOS and Windows.
    name, count = Counter(task.name.casefold() for task in tasks).most_common(1)[0]
    if count > 1:
        raise UserError(f'{source or out}: {count} frames would share the name {name}')


def _is_empty(out: Path) -> bool:
    """Hidden files and the cache that training keeps are no part of a set."""
    return not out.exists() or all(p.name == 'cache' or p.name[0] == '.' for p in out.iterdir())


def _stamp(task: Task) -> int:
    stats = (os.stat(path) for path in task.inputs if os.path.exists(path))
    state = [task.settings, [(stat.st_size, stat.st_mtime_ns) for stat in stats]]
    return zlib.crc32(json.dumps(state).encode())


def _read_journal(path: Path) -> list[dict]:
    header, *lines = path.read_bytes().split(b'\n')
    try:
        return list(map(json.loads, [header, *lines[:-1]]))  # A kill can cut the last line short.
    except ValueError:
        raise UserError(f'{path}: damaged. Prepare the set again in an empty folder') from None


def _finished_frames(out: Path, header: dict, tasks: Sequence[Task]) -> dict[str, dict]:
    """The journal entries that still hold, by name. Refuses those of a different set."""
    if _is_empty(out):
        return {}
    was, *journal = _read_journal(out / _JOURNAL)
    entries = {entry['name']: entry for entry in journal if entry != _COMPLETE}
    stamps = {task.name: _stamp(task) for task in tasks}
    changes = [f'its {key} differs' for key in header | was if header.get(key) != was.get(key)]
    for name, entry in entries.items():
        if entry['stamp'] != stamps.get(name):
            changes.append(f'the source of frame {name} has changed or gone')
    if _COMPLETE in journal:
        changes += [f'it has no frame {name}' for name in stamps if name not in entries]
    if changes:
        raise UserError(
            f'{out}: holds a different set ({changes[0]}). Choose another folder, or delete it'
        )
    return {
        name: entry
        for name, entry in entries.items()
        if all((out / file).is_file() for file in entry['files'])
    }


def _convert(out: Path, header: dict, tasks: Sequence[Task], entries: dict[str, dict]) -> list[str]:
    """Run the tasks that have no entry, add theirs, and return a message for each bad frame."""

    def run(task: Task[Output]) -> dict | str:
        try:
            stamp = _stamp(task)
            record, files = task.make()
        except (UserError, OSError) as error:
            return f'frame {task.name}: {error}'
        # A full disk is no fault of the frame: it ends the run.
        for name, content in files.items():
            write_bytes(out / name, content)
        return {'name': task.name, 'stamp': stamp, 'files': list(files), 'record': record}

    for leftover in out.rglob(LEFTOVERS):
        if 'cache' not in leftover.relative_to(out).parts:
            leftover.unlink()
    write_bytes(out / _JOURNAL, b''.join(map(_line, [header, *entries.values()])))
    results = thread_map(run, [task for task in tasks if task.name not in entries])
    progress = tqdm(results, total=len(tasks), initial=len(entries), unit='frame', disable=None)
    faults = []
    with closing(results), (out / _JOURNAL).open('ab', buffering=0) as journal:
        for result in progress:
            if isinstance(result, str):
                faults.append(result)
            else:
                line = _line(result)
                journal.write(line)
                # Parsed again, so that a continued run sees just what an unbroken one does.
                entries[result['name']] = json.loads(line)
    return faults


def _conclude(out: Path, records: dict[str, list], faults: Sequence[str]) -> None:
    counts = ', '.join(f'{len(group)} {split}' for split, group in records.items())
    print(f'Wrote {out}: {counts}')
    if faults:
        write_bytes(out / BAD_FRAMES, '\n'.join([*faults, '']).encode(errors='backslashreplace'))
        raise UserError(
            f'{len(faults)} left out, as listed in {out / BAD_FRAMES}. '
            f'Mend them and run the same command again:\n{listing(faults)}'
        )
    (out / BAD_FRAMES).unlink(missing_ok=True)
    with (out / _JOURNAL).open('ab') as journal:
        journal.write(_line(_COMPLETE))


def _line(entry: dict) -> bytes:
    return json.dumps(entry).encode() + b'\n'
