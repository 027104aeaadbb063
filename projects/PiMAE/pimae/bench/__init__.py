"""Timing the product on this machine, beside baselines that are timed in the same run."""

import os
import pkgutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pimae.bench.suites import JOBS, Job
from pimae.errors import UserError

if TYPE_CHECKING:
    from pimae.bench.measure import Row

__all__ = ['list_suites', 'run']


def list_suites() -> list[str]:
    """The names that ``run`` takes: suites, and the configs whose steps can be timed alone."""
    return sorted({name for job in JOBS for name in job.names}, key=lambda x: ('/' in x, x))


def run(name: str | None = None) -> Iterator['Row']:
    """The rows of one suite, or of all. Failures are raised together, once the rest have run.

    Each job has a new process, so a script needs the guard ``if __name__ == '__main__'``.
    """
    from tqdm import tqdm

    jobs = [job for job in JOBS if name is None or name in job.names]
    if not jobs:
        raise UserError(f'{name}: no such suite. Choose among {", ".join(list_suites())}')
    failures = []
    for job in (progress := tqdm(jobs, unit='job', leave=False)):
        progress.set_description(job.names[-1])
        try:
            yield from _in_new_process(job)
        except Exception as error:  # such as too little memory for the largest model
            failures.append(f'{job.names[-1]} was not timed ({type(error).__name__}: {error})')
    if failures:
        raise UserError('\n'.join([*failures, '`pimae doctor` checks the installation']))


def _in_new_process(job: Job) -> list['Row']:
    """Jobs then share neither memory nor settings, and one that is killed ends no other."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context('spawn')) as pool:
        return pool.submit(_run_silently, job).result()


def _run_silently(job: Job) -> list['Row']:
    sys.stdout = sys.stderr = open(os.devnull, 'w')  # noqa: SIM115, as the process ends with the job
    return list(pkgutil.resolve_name(job.function)(*job.arguments))
