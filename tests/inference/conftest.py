from functools import cache

import pytest

import pimae
from tests.inference.helpers import save_checkpoint, small_config
from tests.prepare import scene


@pytest.fixture(scope='session')
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp('checkpoints')
    return cache(lambda task: save_checkpoint(folder / f'{task}.pth', small_config(task)))


@pytest.fixture(scope='session')
def model(checkpoint):
    return cache(lambda task: pimae.load(checkpoint(task), 'cpu'))


@pytest.fixture(scope='session')
def recording(tmp_path_factory):
    """Two frames of a camera that looks 25 degrees down. Tests must not change them."""
    return scene.record(tmp_path_factory.mktemp('recording') / 'frames')


@pytest.fixture(scope='session')
def frame(recording):
    return dict(color=recording / 'color/0000.png', depth=recording / 'depth/0000.png')


@pytest.fixture(scope='session')
def prepared(recording):
    """The recording as a labelled set, with both frames in its training split."""
    labels, out = recording.parent / 'labels.csv', recording.parent / 'set'
    rows = [f'{name},bed,{",".join(map(str, scene.CRATE))}' for name in ('0000', '0001')]
    labels.write_text('\n'.join([scene.HEADER, *rows]))
    options = '--labels', labels, '--label-frame', 'cloud', '--val-fraction', 0
    assert scene.prepare(recording, out, *options) == 0
    return out
