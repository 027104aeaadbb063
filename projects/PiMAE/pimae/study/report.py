"""A study's plots and its page."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pimae.io.atomic import write_bytes
from pimae.study.plan import Cell, Job
from pimae.study.results import Scores, by_seed, summarise
from pimae.study.spec import Spec
from pimae.visualization.page import Picture, Section, encode_image, figure_pixels, write_page


def write_report(folder: Path, spec: Spec, jobs: dict[Cell, Job], scores: Scores) -> None:
    """Write ``results.png``, ``curves.png`` and ``report.html``."""
    plots = {
        'results': ('Scores by the share of labels', _draw_fractions(spec, scores)),
        'curves': ('Validation while training', _draw_curves(spec, jobs, scores)),
    }
    text = (
        f'{len(scores)} of {len(jobs)} runs are finished. Each cell is a mean and a standard '
        'deviation over seeds. A gain pairs the runs with the same seed, and so the same labels.'
    )
    sections = [Section('Scores', text, summarise(spec, scores))]
    for name, (title, figure) in plots.items():
        pixels = figure_pixels(figure)
        write_bytes(folder / f'{name}.png', encode_image(pixels, 'png'))
        picture = Picture.of_pixels('Lines are means, and dots are seeds', pixels)
        sections.append(Section(title, pictures=[picture], columns=1))
    write_page(folder / 'report.html', f'Study: {folder.resolve().name}', sections)


def _panels(count: int) -> tuple[Figure, list]:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(5 * max(columns, 2), 3.8 * rows), dpi=110, layout='constrained')
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _draw(axes: Axes, spec: Spec, series: dict[str, dict[float, list[float]]]) -> None:
    """Each variant's values at each x: a dot for each, and a line through their means."""
    lines = {}
    for name, values in series.items():
        if xs := [x for x in sorted(values) if values[x]]:
            color = f'C{list(spec.variants).index(name)}'
            means = [np.mean(values[x]) for x in xs]
            (lines[name],) = axes.plot(xs, means, marker='_', markersize=12, color=color)
            dots = np.array([(x, y) for x in xs for y in values[x]])
            axes.scatter(dots[:, 0], dots[:, 1], s=12, alpha=0.5, color=color)
    if lines:
        axes.legend(lines.values(), lines)
    axes.grid(alpha=0.3)


def _draw_fractions(spec: Spec, scores: Scores) -> Figure:
    """The paper's figure 6, for each metric."""
    figure, panels = _panels(len(spec.metrics))
    for axes, (label, key) in zip(panels, spec.metrics.items(), strict=True):
        series = {
            name: {100 * x: [*by_seed(spec, scores, name, x, key).values()] for x in spec.fractions}
            for name in spec.variants
        }
        axes.set_xscale('log')
        _draw(axes, spec, series)
        axes.set_xticks([100 * x for x in spec.fractions], [f'{100 * x:g}' for x in spec.fractions])
        axes.minorticks_off()
        axes.set_xlabel('Labelled frames used (%)')
        axes.set_ylabel(label, parse_math=False)
    return figure


def _draw_curves(spec: Spec, jobs: dict[Cell, Job], scores: Scores) -> Figure:
    """The first metric against the epoch, for each fraction."""
    label, key = next(iter(spec.metrics.items()))
    figure, panels = _panels(len(spec.fractions))
    for axes, fraction in zip(panels, spec.fractions, strict=True):
        series: dict = {name: defaultdict(list) for name in spec.variants}
        for cell in scores:
            if cell.fraction == fraction:
                for epoch, value in read_curve(jobs[cell].folder, key).items():
                    series[cell.variant][epoch].append(spec.scale * value)
        _draw(axes, spec, series)
        axes.set(title=f'{100 * fraction:g}% of the labels', xlabel='Epoch')
        axes.set_ylabel(label, parse_math=False)
    return figure


def read_curve(folder: Path, key: str) -> dict[int, float]:
    """A validation metric by epoch, from mmengine's logs of each sitting of a run."""
    curve = {}
    for path in sorted(folder.glob('*/vis_data/scalars.json')):
        for line in path.read_text(encoding='utf-8').splitlines():
            with suppress(json.JSONDecodeError, KeyError):  # cut off by a kill, or not validation
                logged = json.loads(line)
                curve[logged['step']] = logged[key]
    return curve
