"""``pimae bench`` and ``pimae doctor``."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from pimae import bench


def register(commands: Any) -> None:
    summary = 'Time features on this machine'
    parser = commands.add_parser('bench', help=summary, description=summary)
    names = f'one of {", ".join(bench.list_suites())}; default: all'
    parser.add_argument('name', nargs='?', metavar='NAME', help=names)
    parser.add_argument('--json', type=Path, metavar='F', help='also write the rows to this file')
    parser.set_defaults(run=_bench)

    summary = 'Show versions, devices and kernels, and how to mend a clash'
    commands.add_parser('doctor', help=summary, description=summary).set_defaults(run=_doctor)


def _bench(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from pimae.io.atomic import write_bytes

    rows: list[dict] = []
    for row in bench.run(args.name):
        if not rows:
            tqdm.write(f'{"":60}{"ms":>11}{"peak MB":>9}  against the baseline')
        memory = '' if row.peak_mb is None else f'{row.peak_mb:.0f}'
        tqdm.write(f'{row.name:60}{row.seconds * 1e3:11.3f}{memory:>9}  {_verdict(row)}'.rstrip())
        sys.stdout.flush()
        rows.append(row._asdict())
        if args.json:  # after each row, so that an interrupted run keeps what it has
            write_bytes(args.json, json.dumps(rows, indent=2).encode())


def _verdict(row: Any) -> str:
    if row.ratio is None:
        return ''
    if row.baseline == 'floor':
        return f'{1 / row.ratio:.2f} times the floor of {row.seconds * row.ratio * 1e3:.1f} ms'
    return f'{row.ratio:.2f} times the speed of {row.baseline}'


def _doctor(args: argparse.Namespace) -> int:
    from pimae.doctor import examine

    return 0 if examine() else 1
