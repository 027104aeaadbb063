"""Info files: the pickled index of a prepared set, ours or mmdet3d's."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from pimae.errors import UserError

# Stored as ``metainfo.pimae_format``. mmdet3d's own files have none, and read as version 1.
FORMAT_VERSION = 1


def _latin1(text: str, encoding: str) -> bytes:
    """Protocol 2 spells bytes as a call to ``codecs.encode``, which could load any codec."""
    return text.encode('latin1')


# numpy 2 renamed the modules of these functions; its own reductions lead to them in any version.
_NUMPY: dict[str, Any] = {
    'multiarray._reconstruct': np.zeros(1).__reduce__()[0],
    'multiarray.scalar': np.float64(0).__reduce__()[0],
    'numeric._frombuffer': np.zeros(1).__reduce_ex__(5)[0],
}
_ALLOWED: dict[str, Any] = {
    **{f'numpy.{core}.{name}': _NUMPY[name] for core in ('core', '_core') for name in _NUMPY},
    'numpy.ndarray': np.ndarray,
    'numpy.dtype': np.dtype,
    'collections.OrderedDict': dict,
    '_codecs.encode': _latin1,
    '__builtin__.bytes': lambda: b'',
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f'{module}.{name}' not in _ALLOWED:
            raise pickle.UnpicklingError(f'it asks to run {module}.{name}')
        return _ALLOWED[f'{module}.{name}']


def read_pickle(path: str | Path) -> Any:
    """Load a pickle of plain data and numpy arrays, and refuse anything else."""
    with open(path, 'rb') as file:
        try:
            return _DataUnpickler(file).load()
        except Exception as error:  # A damaged pickle can raise almost anything.
            raise UserError(f'{path}: not a pickle of plain data and arrays ({error})') from error


def read_infos(path: str | Path) -> dict:
    """An info file's ``metainfo`` and ``data_list``."""
    if not Path(path).is_file():
        raise UserError(f'{path}: no such info file. `pimae prepare` makes a data set')
    infos = read_pickle(path)
    if not (
        isinstance(infos, dict)
        and isinstance(infos.get('metainfo'), dict)
        and isinstance(infos.get('data_list'), list)
    ):
        raise UserError(
            f"{path}: has no 'metainfo' and 'data_list'. A file from before mmdet3d 1.1 needs "
            "mmdet3d's update_infos_to_v2.py"
        )
    version = infos['metainfo'].get('pimae_format', 1)
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise UserError(
            f'{path}: format version {version!r}, but this pimae reads up to {FORMAT_VERSION}. '
            'Upgrade pimae, or prepare the set again'
        )
    return infos


def encode_infos(metainfo: dict, items: list[dict]) -> bytes:
    """The content of an info file, marked with mmdet3d's version and ours."""
    metainfo = {**metainfo, 'info_version': '1.1', 'pimae_format': FORMAT_VERSION}
    return pickle.dumps({'metainfo': metainfo, 'data_list': items}, protocol=4)
