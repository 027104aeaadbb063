"""``pimae check``: what is wrong with a prepared set, before training finds out."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pimae.check.frames import Result, check_frame
from pimae.check.report import write_report
from pimae.check.samples import KINDS, LEAK, UNIT, UP, Fault, Sample, list_samples
from pimae.io.threads import thread_map

# The median over a set varies less than one frame does, so it shows smaller errors.
_SET_DEPTHS = (0.25, 6.0)
_SET_TILT = 10
_PRINTED = 5


def check_set(root: Path, out: Path) -> list[Fault]:
    """Check every frame of a set, print a table, write ``out/report.html``, return the faults."""
    samples, faults = list_samples(root)
    checked = thread_map(check_frame, samples)
    results = list(tqdm(checked, total=len(samples), unit='frame', disable=None))
    frames = list(zip(samples, results, strict=True))
    faults += [fault for result in results for fault in result.faults]
    faults += [*_set_faults(frames), *_leaks(frames)]

    counts = Counter(fault.kind for fault in faults)
    table = [(kind, str(counts[kind] or 'none')) for kind in KINDS]
    summary = _summary(frames)
    print(summary, *(f'  {kind:<32}{found}' for kind, found in table), sep='\n')
    for kind in KINDS:
        for fault in [fault for fault in faults if fault.kind == kind][:_PRINTED]:
            print(f'{kind}: {fault.message}')
    write_report(out / 'report.html', root, summary, table, faults, frames)
    print(f'Overlays{" and every fault" if faults else ""}: {out / "report.html"}')
    return faults


def _summary(frames: list[tuple[Sample, Result]]) -> str:
    splits = Counter(sample.split for sample, _ in frames)
    parts = [
        f'{len(frames)} frames ({", ".join(f"{n} {split}" for split, n in splits.items())})',
        f'{sum(len(sample.boxes) for sample, _ in frames)} boxes',
    ]
    if depths := [result.depth for _, result in frames if result.depth]:
        parts.append(f'median depth {np.median(depths):.2f} m')
    return ', '.join(parts)


def _set_faults(frames: list[tuple[Sample, Result]]) -> Iterator[Fault]:
    depths = [result.depth for _, result in frames if result.depth]
    if depths and not _SET_DEPTHS[0] < (depth := np.median(depths)) < _SET_DEPTHS[1]:
        yield Fault(
            UNIT,
            f'{frames[0][0].info}: the median depth of the set is {depth:.3g} m, outside '
            f'{_SET_DEPTHS[0]} to {_SET_DEPTHS[1]:g} m. Was the depth unit right?',
        )
    tilts = [result.tilt for _, result in frames if result.tilt is not None]
    if tilts and (tilt := np.median(tilts)) > _SET_TILT:
        yield Fault(
            UP, f'{frames[0][0].info}: not levelled; its floors slope by {tilt:.0f} degrees'
        )


def _leaks(frames: list[tuple[Sample, Result]]) -> Iterator[Fault]:
    train = {
        d: sample for sample, result in frames if sample.split == 'train' for d in result.digests
    }
    for sample, result in frames:
        if sample.split == 'val' and (twins := [train[d] for d in result.digests if d in train]):
            yield Fault(LEAK, f'{sample.where}: has the same image or cloud as {twins[0].where}')
