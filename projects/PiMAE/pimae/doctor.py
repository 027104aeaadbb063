"""``pimae doctor``: what is installed, what serves each operator, and how to mend a clash."""

import platform
import shlex
import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from typing import NamedTuple

from packaging.requirements import Requirement

from pimae import __version__


class Fault(NamedTuple):
    cause: str
    cure: str


def examine() -> bool:
    """Print the findings, and return whether all is well."""
    print(f'pimae {__version__} on Python {platform.python_version()}, {platform.platform()}\n')
    faults = list(_check_versions())
    faults += _check_imports()
    if not faults:
        _show_devices()
    for fault in faults:
        print(f'\nFault: {fault.cause}\n  Mend it with: {fault.cure}')
    if not faults:
        print('\nNo fault found.')
    return not faults


def _pip(*arguments: str) -> str:
    return shlex.join([sys.executable, '-m', 'pip', *arguments])


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _check_versions() -> Iterator[Fault]:
    for requirement in map(Requirement, metadata.requires('pimae') or []):
        if requirement.marker and not requirement.marker.evaluate({'extra': ''}):
            continue
        name, wanted = requirement.name, requirement.specifier
        if name == 'mmcv-lite' and not _version(name) and _version('mmcv'):
            name = 'mmcv'  # the compiled build provides the same package
        found = _version(name)
        print(f'{name:18}{found or "missing":16}{wanted}')
        if found is None or not wanted.contains(found, prereleases=True):
            state = 'is missing' if found is None else f'is {found}'
            yield Fault(f'{name} {state}, but must be {wanted}', _pip('install', f'{name}{wanted}'))


def _check_imports() -> Iterator[Fault]:
    # In order of dependence, so that the first failure is the cause.
    packages = {
        'torch': 'torch',
        'cv2': 'opencv-python-headless',  # mmengine's opencv-python needs a desktop's libraries
        'numba': 'numba',
        'mmengine.runner': 'mmengine',
        'mmcv.ops': 'mmcv-lite',
        'mmdet.models': 'mmdet',
        'mmdet3d.models': 'mmdet3d',
    }
    for module, package in packages.items():
        try:
            import_module(module)
        except Exception as error:  # The hosts assert on each other's versions.
            found = _version(package)
            pinned = f'{package}=={found}' if found else package
            cure = _pip('install', '--force-reinstall', '--no-deps', pinned)
            yield Fault(f'{module} does not import ({type(error).__name__}: {error})', cure)
            return


def _show_devices() -> None:
    import torch

    from pimae import ops

    print(f'\ncpu: {torch.get_num_threads()} threads')
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        print(f'cuda:{index}: {card.name}, {card.total_memory / 2**30:.0f} GiB')
    devices = ['cpu', 'cuda'] if torch.cuda.is_available() else ['cpu']
    if 'cuda' not in devices:
        reason = 'none was found' if torch.version.cuda else 'this build of torch has no CUDA'
        print(f'No GPU: {reason}')
    elif not ops.can_compile_kernels():
        print('Triton or a C compiler is missing, so the GPU runs slower, uncompiled code')
    kernels = [ops.serving_kernels(device) for device in devices]
    print(f'\n{"operator":24}' + ''.join(f'{device:8}' for device in devices).rstrip())
    for operator in kernels[0]:
        print(f'{operator:24}' + ''.join(f'{column[operator]:8}' for column in kernels).rstrip())
