"""Files of arrays, as numpy and MATLAB save them."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from pimae.errors import UserError


def as_array(value: Any, shape: tuple[int, ...], where: object) -> np.ndarray:
    """Finite numbers of a known shape, in which -1 is any length. ``where`` names their place."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise UserError(f'{where}: expected rows of equal length') from None
    if array.dtype.kind not in 'iuf':
        raise UserError(f'{where}: expected numbers')
    if array.ndim != len(shape) or any(
        wanted not in (-1, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        expected = str(shape).replace('-1', 'N')
        raise UserError(f'{where}: expected an array of shape {expected}, found {array.shape}')
    if not np.isfinite(array).all():
        raise UserError(f'{where}: holds numbers that are not finite')
    return array


def read_npy(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The array of a ``.npy`` file, checked as by ``as_array``. Pickled objects are refused."""
    return as_array(read_any_npy(path), shape, path)


def read_any_npy(path: Path) -> np.ndarray:
    """The array of a ``.npy`` file, whatever its shape and values."""
    try:
        # Mapped, so that a damaged header cannot ask for more memory than the file holds.
        return np.array(np.lib.format.open_memmap(path, mode='r'))
    except (ValueError, SyntaxError, OverflowError) as error:
        raise UserError(f'{path}: not a .npy file of numbers ({error})') from None


def read_mat(path: Path, name: str) -> Any:
    """One variable of a ``.mat`` file, with structs as dicts and axes of length 1 dropped."""
    with path.open('rb') as file:
        try:
            variables = loadmat(file, variable_names=[name], simplify_cells=True)
        except Exception as error:  # A damaged file can raise almost anything.
            raise UserError(f'{path}: not a whole MATLAB file up to v7 ({error})') from error
    if name not in variables:
        raise UserError(f'{path}: has no variable {name}')
    return variables[name]
