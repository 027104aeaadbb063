"""The scores of a study's finished runs, as a CSV file and as a table of means."""

import csv
import io
import json
from pathlib import Path
from statistics import fmean, stdev

from pimae.errors import UserError
from pimae.io.atomic import write_bytes
from pimae.io.text import read_text
from pimae.study.plan import Cell, Job
from pimae.study.spec import Spec

Scores = dict[Cell, dict[str, float]]


def read_scores(jobs: dict[Cell, Job]) -> Scores:
    """The ``metrics.json`` of each finished run."""
    scores = {}
    for cell, job in jobs.items():
        if job.result.exists():
            try:
                scores[cell] = json.loads(read_text(job.result))
            except json.JSONDecodeError:
                raise UserError(f'{job.result}: damaged. Delete it to test the run again') from None
    return scores


def write_csv(path: Path, scores: Scores) -> None:
    """One row a run: its variant, fraction and seed, then every metric."""
    keys = list(dict.fromkeys(key for metrics in scores.values() for key in metrics))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator='\n')
    # A metric can begin with a class's name, which a spreadsheet must not run as a formula.
    writer.writerow([*Cell._fields, *(f"'{k}" if k[:1] in '=+-@\t\r' else k for k in keys)])
    writer.writerows([*cell, *map(metrics.get, keys)] for cell, metrics in scores.items())
    write_bytes(path, text.getvalue().encode())


def by_seed(
    spec: Spec, scores: Scores, variant: str, fraction: float, key: str
) -> dict[int, float]:
    """One metric, scaled, of the finished runs that have it."""
    runs = {seed: scores.get(Cell(variant, fraction, seed), {}) for seed in spec.seeds}
    return {seed: spec.scale * metrics[key] for seed, metrics in runs.items() if key in metrics}


def summarise(spec: Spec, scores: Scores) -> list[list[str]]:
    """A header, then each fraction and variant's mean and standard deviation over the seeds.

    A gain is over the seeds that the variant and its baseline have both finished.
    """
    gains = [text for label in spec.metrics for text in (label, f'{label} gain')]
    table = [['variant', 'labels', 'seeds', 'against', *gains]]
    for fraction in spec.fractions:
        for name in spec.variants:
            finished = sum(Cell(name, fraction, seed) in scores for seed in spec.seeds)
            baseline = spec.baseline_of(name) or ''
            row = [name, f'{100 * fraction:g}%', str(finished), baseline]
            for key in spec.metrics.values():
                own, other = (by_seed(spec, scores, x, fraction, key) for x in (name, baseline))
                paired = [own[seed] - other[seed] for seed in own if seed in other]
                row += [_spread(list(own.values()), '.1f'), _spread(paired, '+.1f')]
            table.append(row)
    return table


def _spread(values: list[float], style: str) -> str:
    if not values:
        return ''
    return format(fmean(values), style) + (f' ± {stdev(values):.1f}' if len(values) > 1 else '')
