"""``pimae train``, ``test`` and ``predict`` of any task, as a user runs them on a few frames."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pimae
from pimae.bench import sources
from pimae.bench.measure import Row, as_flags, measure, run_command
from pimae.bench.suites import Case

_SIZE = 1280, 720


def time_commands(case: Case) -> Iterator[Row]:
    """Each row is a whole command, start-up included, but for ``model.predict`` in Python."""
    name = f'commands/{case.suite}'
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data, checkpoint = sources.make_set(case.data, folder), folder / 'run/final.pth'
        changes = [f'{key}={value}' for key, value in case.options.items()]
        options = [*as_flags(data=data, work_dir=checkpoint.parent)]
        options += ['--cfg-options', *changes] if changes else []
        yield run_command('train', case.config, '--epochs=1', *options).row(f'{name}, train')
        yield run_command('test', case.config, checkpoint, *options).row(f'{name}, test')

        model = pimae.load(checkpoint)
        inputs = _inputs(model, folder)
        command = run_command('predict', checkpoint, *as_flags(out=folder / 'out', **inputs))
        yield command.row(f'{name}, predict')
        yield measure(lambda: model.predict(**inputs)).row(f'{name}, model.predict in Python')


def _inputs(model: Any, folder: Path) -> dict[str, Any]:
    """What the model takes of a frame."""
    sources.write_rgbd(folder / 'frame', 1, _SIZE)
    inputs: dict[str, Any] = dict(color=folder / 'frame/0-color.jpg')
    if 'examples' in model.needs:
        return inputs | dict(examples=folder / 'classes')
    if 'points' in (*model.needs, *model.takes):
        inputs |= dict(depth=folder / 'frame/0-depth.png', depth_unit=0.001)
    return inputs | dict(intrinsics=sources.intrinsics(*_SIZE))
