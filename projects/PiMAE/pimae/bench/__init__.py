"""Benchmarks. Each suite is a module here whose ``run()`` yields ``measure.Row``s."""

import pkgutil


def list_suites() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != 'measure']
