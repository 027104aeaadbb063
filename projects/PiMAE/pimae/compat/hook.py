"""Running a repair straight after its target module has run."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _RepairingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, repair: str) -> None:
        super().__init__(name, path)
        self.repair = repair

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        import_module(self.repair).repair(module)


class _RepairingFinder:
    def __init__(self, repairs: dict[str, str]) -> None:
        self.repairs = repairs

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.repairs else None
        if spec and spec.origin:
            spec.loader = _RepairingLoader(name, spec.origin, self.repairs[name])
        return spec


def repair_on_import(repairs: dict[str, str]) -> None:
    """Pass each key's module to the ``repair`` function of the module that its value names."""
    if any(isinstance(finder, _RepairingFinder) for finder in sys.meta_path):
        return
    imported = [name for name in repairs if name in sys.modules]
    sys.meta_path.insert(0, _RepairingFinder(repairs))
    for name in imported:
        import_module(repairs[name]).repair(sys.modules[name])
