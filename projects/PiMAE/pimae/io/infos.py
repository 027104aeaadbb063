"""Info files: the pickled index of a prepared set, ours or mmdet3d's."""

import pickle
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from pimae.errors import UserError

# Stored as ``metainfo.pimae_format``. mmdet3d's own files have none, and read as version 1.
FORMAT_VERSION = 1
_PythonUnpickler: Any = pickle._Unpickler


def _latin1(text: str, encoding: str) -> bytes:
    """Protocol 2 spells bytes as a call to ``codecs.encode``, which could load any codec."""
    return text.encode('latin1')


def _plain_dtype(code: str, *_: object) -> np.dtype:
    dtype = np.dtype(code, copy=True)
    if dtype.kind not in 'biufSU':
        raise pickle.UnpicklingError(f'it holds an array of {dtype}')
    return dtype


# numpy 2 renamed the modules of these functions; its own reductions lead to them in any version.
_NUMPY: dict[str, Any] = {
    'multiarray._reconstruct': lambda *_: np.empty(0),  # Its state follows, with the data.
    'multiarray.scalar': np.float64(0).__reduce__()[0],
    'numeric._frombuffer': np.zeros(1).__reduce_ex__(5)[0],
}
_ALLOWED: dict[str, Any] = {
    **{f'numpy.{core}.{name}': _NUMPY[name] for core in ('core', '_core') for name in _NUMPY},
    'numpy.ndarray': None,  # Only ever an argument of _reconstruct.
    'numpy.dtype': _plain_dtype,
    'collections.OrderedDict': dict,
    '_codecs.encode': _latin1,
    '__builtin__.bytes': lambda: b'',
}


class _DataUnpickler(_PythonUnpickler):
    """The Python unpickler: one damaged byte can make the C one fill tens of GB with its memo."""

    def load_bytearray8(self) -> None:
        """As the original, which allocates the stated length before reading anything."""
        self.append(bytearray(self.read(int.from_bytes(self.read(8), 'little'))))

    def load_build(self) -> None:
        """Take only the byte order from a dtype's state: numpy crashes on wrong flags."""
        target, state = self.stack[-2:]
        if isinstance(target, np.dtype):
            self.stack[-1] = target.newbyteorder(state[1]).__reduce__()[2]
        elif not isinstance(target, np.ndarray):
            raise pickle.UnpicklingError(f'it sets the state of a {type(target).__name__}')
        super().load_build()

    dispatch = {
        **_PythonUnpickler.dispatch,
        pickle.BYTEARRAY8[0]: load_bytearray8,
        pickle.BUILD[0]: load_build,
    }

    def find_class(self, module: str, name: str) -> Any:
        if f'{module}.{name}' not in _ALLOWED:
            raise pickle.UnpicklingError(f'it asks to run {module}.{name}')
        return _ALLOWED[f'{module}.{name}']


def read_pickle(path: str | Path) -> Any:
    """Load a pickle of plain data and numpy arrays, and refuse anything else."""
    with BytesIO(Path(path).read_bytes()) as file:
        try:
            # Python 2 wrote arrays as strings, which only Latin-1 restores.
            return _DataUnpickler(file, encoding='latin1').load()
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
