"""The page of a check: its table, its faults, and overlays of faulty and of ordinary frames."""

from pathlib import Path

import numpy as np

from pimae.check.frames import Result, load
from pimae.check.samples import Fault, Sample
from pimae.visualization.clouds import outlines, paint, rotatable_cloud, thin
from pimae.visualization.overlays import draw_on_image, top_view
from pimae.visualization.page import Picture, Section, write_page

_DRAWN = 6
_LEGEND = (
    'Points run from blue (low) to red (high): a level floor has one colour, and outlines in the '
    'points should follow those in the image. From above, a stroke leads to the front of each box.'
)


def write_report(
    path: Path,
    root: Path,
    summary: str,
    table: list[tuple[str, str]],
    faults: list[Fault],
    frames: list[tuple[Sample, Result]],
) -> None:
    """Write the page, with a frame for each kind of fault and some spread through the set."""
    sections = [Section('Summary', summary, [('Fault', 'Found'), *table])]
    if faults:
        sections.append(Section('Faults', table=[('Kind', 'File and cause'), *faults]))
    examples = {result.faults[0].kind: sample for sample, result in frames[::-1] if result.faults}
    sound = [sample for sample, result in frames if not result.faults]
    spread = sound[:: max(len(sound) // _DRAWN, 1)][:_DRAWN]
    for title, chosen in (
        ('Frames with a fault', [(sample, f': {kind}') for kind, sample in examples.items()]),
        ('Frames', [(sample, '') for sample in spread]),
    ):
        if pictures := [picture for pair in chosen for picture in _pictures(*pair)]:
            sections.append(Section(title, _LEGEND, pictures=pictures, columns=2))
    if spread and (points := load(spread[0], [])[1]) is not None:
        scene = np.vstack([paint(thin(points[:, :3])), outlines(spread[0].boxes)])
        sections.append(Section('The first of those frames', viewer=rotatable_cloud(scene)))
    write_page(path, f'Check of {root}', sections)


def _pictures(sample: Sample, remark: str) -> list[Picture]:
    color, points = load(sample, [])
    points = np.empty((0, 3)) if points is None else points
    drawable = (abs(sample.boxes) < 1e9).all(1)
    boxes = sample.boxes[drawable]
    names = [name or '?' for name, keep in zip(sample.names, drawable, strict=True) if keep]
    caption = f'{(sample.image or sample.points or sample.info).name} ({sample.split}){remark}'
    pictures = [Picture.of_figure(f'{caption}, from above', top_view(points, boxes, names))]
    if color is not None and sample.camera is not None:
        overlay = draw_on_image(color, sample.camera, points, boxes, names)
        pictures.insert(0, Picture.of_pixels(caption, overlay, 'jpeg'))
    return pictures
