"""The ``pimae`` command.

Each module here adds its commands in ``register(commands)`` and only parses arguments. Heavy
imports stay inside the functions that run a command, so that ``--help`` is quick.
"""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence

from pimae import __version__
from pimae.cli import check, demo, machine, predict, prepare, running, study, weights
from pimae.errors import UserError

_COMMANDS = (demo, prepare, check, running, study, predict, weights, machine)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    # Full garbage collections, while the hosts import and at exit, would take a third of start-up.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    parser = argparse.ArgumentParser(
        prog='pimae', description='Masked autoencoding of paired point clouds and images.'
    )
    parser.add_argument('--version', action='version', version=f'pimae {__version__}')
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    for module in _COMMANDS:
        module.register(commands)
    args = parser.parse_args(argv)
    try:
        return args.run(args) or 0
    except (UserError, OSError) as error:
        # A data worker's error arrives with that worker's traceback in front of it.
        message = str(error).rpartition(f'{type(error).__name__}: ')[2].strip()
        print(f'pimae: {message}', file=sys.stderr)
        return 1
    except ImportError as error:  # such as OpenCV's desktop build on a server
        print(f'pimae: {error}. `pimae doctor` says how to mend the installation', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print('pimae: interrupted', file=sys.stderr)
        return 130
