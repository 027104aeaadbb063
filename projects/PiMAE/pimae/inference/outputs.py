"""The folder that ``pimae predict`` writes."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pimae.errors import UserError
from pimae.inference.predictor import Prediction
from pimae.io.atomic import atomic_path, write_bytes
from pimae.visualization.clouds import rotatable_cloud
from pimae.visualization.page import Picture, Section, encode_image, write_page

FORMAT_VERSION = 1
_MAX_ROTATABLE = 3  # Each carries its own copy of the viewer.


def check_out(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder in which writing would replace anything but earlier predictions."""
    if out.exists() and not out.is_dir():
        raise UserError(f'{out}: not a folder')
    if (out / 'report.html').exists() and not (out / 'predictions.json').exists():
        raise UserError(f'{out}: holds the report of another command. Change --out')
    for path in inputs:
        if out.resolve().is_relative_to(path.resolve()):
            raise UserError(f'{out}: is inside {path}, whose next run would read it. Change --out')
        if path.resolve().is_relative_to(out.resolve() / 'frames'):
            raise UserError(f'{path}: would be replaced by the results. Change --out')


def write_predictions(out: Path, task: str, results: Iterator[Prediction], shown: int) -> int:
    """Write each result as it comes, with pictures of the first ``shown``, and return their count.

    If ``results`` ends in a ``UserError``, what came before it is written first.
    """
    first, count, fault = next(results), 0, None
    sections: list[Section] = []
    with atomic_path(out / 'predictions.json') as path, path.open('w') as file:
        header = json.dumps({'format_version': FORMAT_VERSION, 'task': task})
        file.write(f'{header[:-1]}, "frames": [')
        result: Prediction | None = first
        while result is not None:
            files = result.files()
            if count < shown:
                sections.append(_section(result, files, rotatable=count < _MAX_ROTATABLE))
            paths = {f'frames/{result.observation.name}{end}': data for end, data in files.items()}
            for name, content in paths.items():
                write_bytes(out / name, content)
            record = result.record() | {'files': list(paths)}
            file.write(f'{"," if count else ""}\n{json.dumps(record)}')
            count += 1
            try:
                result = next(results, None)
            except UserError as error:
                result, fault = None, error
        file.write(f'\n], "error": {json.dumps(fault and str(fault))}}}\n')
    write_page(out / 'report.html', f'PiMAE: {task}', _summary(count, sections, fault))
    if fault:
        raise UserError(f'wrote {count} frames to {out}, but {fault}') from fault
    return count


def _section(result: Prediction, files: dict[str, bytes], rotatable: bool) -> Section:
    """A frame's part of the page. Its pictures are added to ``files``."""
    pictures, record = result.pictures(), result.record()
    for caption, pixels in pictures.items():
        files[f'.{re.sub("[^a-z]+", "-", caption.lower())}.png'] = encode_image(pixels, 'png')
    scene = result.scene() if rotatable else None
    sentences = [f'Coordinates are in {record["frame"]}'] if 'frame' in record else []
    return Section(
        result.observation.name,
        ' '.join(f'{sentence}.' for sentence in (*sentences, *record['notes'])),
        result.table(),
        [Picture.of_pixels(caption, pixels, 'jpeg') for caption, pixels in pictures.items()],
        columns=max(min(len(pictures), 3), 2),
        viewer='' if scene is None else rotatable_cloud(scene),
    )


def _summary(count: int, sections: list[Section], fault: UserError | None) -> Sequence[Section]:
    text = f'{len(sections)} of {count} frames are shown; predictions.json holds them all.'
    faults = [[line.strip()] for line in str(fault).splitlines()] if fault else []
    return [Section('Summary', text, faults), *sections]
