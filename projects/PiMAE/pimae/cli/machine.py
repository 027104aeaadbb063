"""``pimae bench`` and ``pimae doctor``."""

import argparse
import json
from importlib import import_module
from pathlib import Path
from typing import Any

from pimae.bench import list_suites


def register(commands: Any) -> None:
    summary = 'Time features on this machine'
    bench = commands.add_parser('bench', help=summary, description=summary)
    bench.add_argument('name', nargs='?', choices=list_suites(), help='default: every suite')
    bench.add_argument('--json', type=Path, metavar='F', help='also write the rows to this file')
    bench.set_defaults(run=_bench)

    summary = 'Show versions, devices and kernels, and how to mend a clash'
    commands.add_parser('doctor', help=summary, description=summary).set_defaults(run=_doctor)


def _bench(args: argparse.Namespace) -> None:
    from pimae.io.atomic import write_bytes

    rows = []
    print(f'{"":58}{"ms":>10}{"peak MB":>9}  against the baseline')
    for name in [args.name] if args.name else list_suites():
        for row in import_module(f'pimae.bench.{name}').run():
            memory = '' if row.peak_mb is None else f'{row.peak_mb:.0f}'
            print(f'{row.name:58}{row.seconds * 1e3:10.3f}{memory:>9}  {_verdict(row)}', flush=True)
            rows.append(row._asdict())
    if args.json:
        write_bytes(args.json, json.dumps(rows, indent=2).encode())


def _verdict(row: Any) -> str:
    if row.ratio is None:
        return ''
    if row.baseline == 'floor':
        return f'{1 / row.ratio:.2f} times the floor'
    return f'{row.ratio:.2f} times the speed of {row.baseline}'


def _doctor(args: argparse.Namespace) -> int:
    from pimae.doctor import examine

    return 0 if examine() else 1
