"""PiMAE for MMDetection3D. Importing it is quick: it loads neither torch nor the hosts."""

from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from pimae import compat
from pimae.errors import UserError

if TYPE_CHECKING:
    from pimae.inference import Predictor

__version__ = '0.1.0'
__all__ = ['UserError', 'config_path', 'list_configs', 'load']

compat.install()


def load(source: str | Path, device: str | None = None) -> 'Predictor':
    """The trained model in a checkpoint of any task. Nothing in the file is run or imported.

    Args:
        device: By default the GPU, if there is one.
    """
    from pimae import inference

    return inference.load(source, device)


def _config_root() -> Path:
    return Path(str(files('pimae.configs')))


def list_configs() -> list[str]:
    """The names of the shipped configs, such as ``pimae/pretrain_sunrgbd``."""
    root = _config_root()
    names = (path.relative_to(root).with_suffix('').as_posix() for path in root.rglob('*.py'))
    return sorted(name for name in names if not name.startswith('_'))


def config_path(name: str) -> str:
    """The file of a shipped config, named with or without ``.py``, for use in ``_base_``."""
    stem = name.removesuffix('.py')
    path = _config_root() / f'{stem}.py'
    if not path.is_file():
        known = list_configs()
        closest = ', '.join(get_close_matches(stem, known) or known)
        raise UserError(f'{name}: no such config. The closest shipped ones: {closest}')
    return str(path)
