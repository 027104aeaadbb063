"""mmcv-lite has no ``mmcv._ext``, yet mmdet and mmdet3d import wrappers that need it.

A compiled one is no full cure: of the operators that PointNet++ needs, all but one are CUDA only.
So the wrappers are handed a switch in its place. ``mmcv._ext`` itself is left as it is, and code
that asks whether mmcv is compiled gets a true answer.
"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any


class Extension:
    """Runs each function of ``mmcv._ext`` in a compiled mmcv where it can, else in ours."""

    def __getattr__(self, name: str) -> Callable:
        if name.startswith('_'):
            raise AttributeError(name)
        return lambda *args, **kwargs: _implementation(name, args)(*args, **kwargs)


def _implementation(name: str, args: Sequence[Any]) -> Callable:
    from pimae.ops.kernels.mmcv import extension, has_cuda_kernels

    ours = getattr(import_module('pimae.compat.mmcv_operators'), name, None)
    if ours and not (args[0].is_cuda and has_cuda_kernels()):
        return ours
    if extension() is None:
        raise NotImplementedError(
            f'The mmcv operator {name} needs a compiled mmcv, and pimae does not supply it. To '
            f'build one, with a C++ compiler and for a GPU the CUDA toolkit: pip install '
            f'--no-build-isolation --no-deps --force-reinstall mmcv==2.1.0'
        )
    return getattr(extension(), name)


def repair(ext_loader: Any) -> None:
    switch = Extension()
    ext_loader.load_ext = lambda name, funcs: switch
    # A compiled mmcv may have been imported before pimae.
    for name, wrapper in list(sys.modules.items()):
        if name.startswith('mmcv.ops.') and isinstance(
            getattr(wrapper, 'ext_module', None), ModuleType
        ):
            vars(wrapper)['ext_module'] = switch
