from pathlib import Path

import pytest
import torch
from hypothesis import settings

import pimae  # noqa: F401  (arms the repairs before any test imports a host)

SHARED_DATA = Path(__file__).resolve().parents[2] / 'shared' / 'data'

settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile('seeded')


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu') and not torch.cuda.is_available():
        pytest.skip('needs a CUDA device')


@pytest.fixture(scope='session')
def shared_data():
    """The folder of real samples, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip('the real samples in ../shared/data are absent')
    return SHARED_DATA


@pytest.fixture(params=['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope='session')
def few_rooms(tmp_path_factory):
    """A prepared set of 18 training and 2 validation frames. Tests must not change it."""
    from pimae.prepare.rooms import prepare_rooms

    folder = tmp_path_factory.mktemp('few') / 'rooms'
    prepare_rooms(folder, 20, seed=0)
    return folder


@pytest.fixture(scope='session')
def real_kitti(shared_data, tmp_path_factory):
    """The 16 real KITTI frames, prepared. Tests must not change them."""
    from pimae.prepare.kitti import prepare_kitti

    folder = tmp_path_factory.mktemp('real') / 'kitti'
    prepare_kitti(shared_data / 'kitti-object', folder)
    return folder
