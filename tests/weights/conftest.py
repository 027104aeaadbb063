import huggingface_hub
import pytest
import torch

from tests.weights import released


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """The files of a stand-in for the hub, which also keeps every test here off the network."""
    files = {}
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', lambda *key: files[key])
    return files


@pytest.fixture(scope='session')
def released_weights():
    """The released PiMAE's tensors. Tests must not change them."""
    return released.weights('pimae')


@pytest.fixture(scope='session')
def released_pimae(released_weights, tmp_path_factory):
    """Its file, as a run on one GPU writes it."""
    path = tmp_path_factory.mktemp('released') / 'pimae.pth'
    tensors = {f'module.{name}': tensor for name, tensor in released_weights.items()}
    torch.save(dict(base_model=tensors, optimizer={}, epoch=400, metrics={'acc': 0.0}), path)
    return path


@pytest.fixture
def released_3detr(tmp_path):
    torch.save(released.detector_checkpoint('sunrgbd'), tmp_path / '3detr.pth')
    return tmp_path / '3detr.pth'
