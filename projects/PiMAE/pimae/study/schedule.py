"""Running a study's jobs as ``pimae train`` and ``pimae test`` commands, several at a time."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Iterable
from typing import NamedTuple

import torch
from mmengine.config import Config

from pimae.engine.checkpoints import FINAL
from pimae.io.atomic import write_bytes
from pimae.study.plan import Job

_LOG = 'output.log'


class Outcome(NamedTuple):
    """A job that has ended; ``fault`` says why it failed, and is empty if it did not."""

    job: Job
    fault: str


def slot_environments(count: int | None) -> list[dict[str, str]]:
    """What to set for each of ``count`` simultaneous jobs; by default, one for each GPU."""
    gpus = [str(index) for index in range(torch.cuda.device_count())]
    if gpus and 'CUDA_VISIBLE_DEVICES' in os.environ:
        gpus = os.environ['CUDA_VISIBLE_DEVICES'].split(',')[: len(gpus)]
    count = count or len(gpus) or 1
    shared = {'OMP_NUM_THREADS': str(max(torch.get_num_threads() // count, 1))}
    cards = [{'CUDA_VISIBLE_DEVICES': gpu} for gpu in gpus] or [{}]
    return [shared | cards[slot % len(cards)] for slot in range(count)]


def unfinished(runs: Iterable[Job]) -> list[Job]:
    """The runs that are left, after the pre-trainings that they still need."""
    left = [run for run in runs if not run.result.exists()]
    needed = (run.weights for run in left if isinstance(run.weights, Job))
    return [*(job for job in dict.fromkeys(needed) if not job.result.exists()), *left]


def run_jobs(jobs: list[Job], slots: list[dict[str, str]]) -> Generator[Outcome, None, None]:
    """Run each job once its weights exist. A failure stops only the jobs that depend on it."""
    waiting = list(jobs)
    running: dict[int, tuple[Job, subprocess.Popen]] = {}
    # Python's default for SIGTERM would skip the `finally`, and leave the trainings running.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while waiting or running:
            for slot, environment in enumerate(slots):
                pending = {*waiting, *(job for job, _ in running.values())}
                job = next((job for job in waiting if job.weights not in pending), None)
                if slot in running or job is None:
                    continue
                waiting.remove(job)
                if isinstance(job.weights, Job) and not job.weights.result.exists():
                    yield Outcome(job, 'its pre-training failed')
                else:
                    running[slot] = job, _start(job, environment)
            time.sleep(0.1)
            for slot, (job, process) in list(running.items()):
                if process.poll() == 0 and not job.result.exists():
                    running[slot] = job, _start(job, slots[slot])  # the test after the training
                elif process.returncode is not None:
                    del running[slot]
                    yield Outcome(job, _fault(job, process.returncode))
    finally:
        for _, process in running.values():
            process.terminate()
            process.wait()
        signal.signal(signal.SIGTERM, previous)


def _start(job: Job, environment: dict[str, str]) -> subprocess.Popen:
    """Start the job's next command."""
    config, final = job.folder / 'config.py', job.folder / FINAL
    write_bytes(config, Config(job.cfg.to_dict(), format_python_code=False).pretty_text.encode())
    if final.exists():
        arguments = ['test', '--', str(config), str(final)]
    else:
        weights = job.weights.result if isinstance(job.weights, Job) else job.weights
        pretrained = [] if weights is None else [f'--pretrained={weights}']
        arguments = ['train', '--resume', *pretrained, '--', str(config)]
    arguments.insert(1, f'--work-dir={job.folder}')
    with open(job.folder / _LOG, 'ab') as log:
        return subprocess.Popen(
            [sys.executable, '-m', 'pimae', *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | environment,
        )


def _fault(job: Job, status: int) -> str:
    if status == 0:
        return ''
    log = job.folder / _LOG
    last = log.read_text(encoding='utf-8', errors='replace').strip().rpartition('\n')[2]
    cause = f'ended by signal {-status}' if status < 0 else last.removeprefix('pimae: ')
    return f'{cause} (see {log})'
