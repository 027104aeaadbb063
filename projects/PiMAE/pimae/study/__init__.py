"""``pimae study``: train a grid of variants, label fractions and seeds, and compare them."""

from contextlib import closing
from difflib import get_close_matches
from pathlib import Path

from tqdm import tqdm

from pimae.engine.checkpoints import claim
from pimae.errors import UserError
from pimae.prepare.rooms import prepare_rooms
from pimae.study.plan import Cell, Job, plan
from pimae.study.report import write_report
from pimae.study.results import read_scores, summarise, write_csv
from pimae.study.schedule import run_jobs, slot_environments, unfinished
from pimae.study.spec import Rooms, Spec, read_spec


def run_study(
    source: str | Path,
    *,
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    jobs: int | None = None,
) -> Path:
    """Run what is left of a study, print its table, and return the path of ``results.csv``.

    The arguments are the options of ``pimae study``.
    """
    spec = read_spec(source)
    folder = Path(work_dir or Path('work_dirs', f'study_{Path(source).stem}'))
    with claim(folder):
        grid = plan(spec, data or _own_data(spec, folder), folder)
        left = unfinished(grid.values())
        finished = sum(job.result.exists() for job in grid.values())
        print(f'{finished} of {len(grid)} runs are finished. Each writes its log under {folder}')
        table, faults = _write_results(spec, grid, folder, source), []
        with closing(run_jobs(left, slot_environments(jobs))) as outcomes:
            for job, fault in tqdm(outcomes, 'Training', len(left), unit='run', disable=not left):
                if fault:
                    faults.append(f'{job.folder}: {fault}')
                    tqdm.write(f'Failed: {faults[-1]}')
                elif job.scored:
                    table = _write_results(spec, grid, folder, source)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print('  '.join(map(str.ljust, row, widths)).rstrip())
    if faults:
        raise UserError(f'{len(faults)} of {len(left)} trainings failed, first {faults[0]}')
    print(f'Wrote results.csv, results.png, curves.png and report.html in {folder}')
    return folder / 'results.csv'


def _own_data(spec: Spec, folder: Path) -> str | Path | None:
    if not isinstance(spec.data, Rooms):
        return spec.data
    rooms = folder / f'rooms-{spec.data.frames}-seed{spec.data.seed}'
    prepare_rooms(rooms, spec.data.frames, spec.data.seed)
    return rooms


def _write_results(
    spec: Spec, grid: dict[Cell, Job], folder: Path, source: str | Path
) -> list[list[str]]:
    """Bring the study's files up to date, so that they can be read while it runs."""
    scores = read_scores(grid)
    write_csv(folder / 'results.csv', scores)
    write_report(folder, spec, grid, scores)
    for cell, metrics in scores.items():
        if not metrics.keys() & spec.metrics.values():
            closest = get_close_matches(next(iter(spec.metrics.values())), metrics, cutoff=0)
            raise UserError(
                f'{source}: {cell.variant} has none of its metrics. '
                f'The closest: {", ".join(closest)}'
            )
    return summarise(spec, scores)
