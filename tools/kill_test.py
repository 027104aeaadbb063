"""Kill a training run at random moments, resume it, and compare it with an unbroken run.

    python tools/kill_test.py --kills 20 --processes 2 -- CONFIG --data DIR [train options]

It exits non-zero unless the final weights are bit-identical and no process outlived a kill.
"""

import argparse
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch

TOOLS = Path(__file__).parent
TRAINING_BEGINS = 'Checkpoints will be saved'


def launch(options: list[str], processes: int, work_dir: Path) -> tuple[subprocess.Popen, Path]:
    """Start or resume a run on the CPU. Returns its process and the file of its output."""
    options = [*options, '--work-dir', str(work_dir), '--resume']
    command = [sys.executable, str(TOOLS / 'train.py'), *options]
    if processes > 1:
        command = [str(TOOLS / 'dist_train.sh'), options[0], str(processes), *options[1:]]
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = str(probe.getsockname()[1])
    env = dict(os.environ, PYTHON=sys.executable, PORT=port, CUDA_VISIBLE_DEVICES='')
    log = work_dir.with_suffix('.log')
    with log.open('w') as file:
        return subprocess.Popen(command, env=env, stdout=file, stderr=file), log


def wait_for_training(process: subprocess.Popen, log: Path) -> None:
    while process.poll() is None and TRAINING_BEGINS not in log.read_text():
        time.sleep(0.05)


def finish(process: subprocess.Popen, log: Path) -> dict[str, torch.Tensor]:
    if process.wait():
        sys.exit(f'The run failed:\n{log.read_text()[-3000:]}')
    return torch.load(log.with_suffix('') / 'final.pth', weights_only=True)['state_dict']


def kill(process: subprocess.Popen, how: signal.Signals) -> None:
    """Signal the top process alone, and require that all below it end too."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(how)
    deadline = time.monotonic() + 30
    while alive := [member for member in family if is_running(member)]:
        if time.monotonic() > deadline:
            for member in alive:
                member.kill()
            sys.exit(f'{len(alive)} processes outlived {how.name}')
        time.sleep(0.05)
    process.wait()


def is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--kills', type=int, default=20)
    parser.add_argument('--processes', type=int, default=1)
    parser.add_argument('--signals', nargs='+', default=['KILL'], choices=['KILL', 'TERM', 'INT'])
    parser.add_argument('--seed', type=int, default=0)
    parser.add_argument('options', nargs='+', help='a config and options of pimae train')
    args = parser.parse_args()
    moments = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        process, log = launch(args.options, args.processes, Path(folder, 'unbroken'))
        wait_for_training(process, log)
        start = time.monotonic()
        expected = finish(process, log)
        # On average the kills use up three quarters of the run.
        longest = 1.5 * (time.monotonic() - start) / (args.kills + 1)
        broken = Path(folder, 'broken')
        for count in range(args.kills):
            process, log = launch(args.options, args.processes, broken)
            wait_for_training(process, log)
            time.sleep(moments.uniform(0, longest))
            if process.poll() is not None:
                finish(process, log)
                sys.exit(f'The run ended before kill {count + 1}: give it more --epochs')
            how = signal.Signals[f'SIG{args.signals[count % len(args.signals)]}']
            kill(process, how)
            left = ' '.join(sorted(path.name for path in broken.glob('*.pth')))
            print(f'{how.name} {count + 1} left: {left or "no checkpoint"}', flush=True)
        actual = finish(*launch(args.options, args.processes, broken))
    different = [name for name in expected if not torch.equal(expected[name], actual[name])]
    if different:
        sys.exit(f'{len(different)} of {len(expected)} tensors differ, such as {different[0]}')
    print(f'After {args.kills} kills, all {len(expected)} tensors are bit-identical')


if __name__ == '__main__':
    main()
