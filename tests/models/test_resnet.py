import huggingface_hub
import pytest
import torch
from mmdet.models import ResNet as StockResNet
from safetensors.torch import save_file

from pimae.errors import UserError
from pimae.registry import MODELS


def stock(depth=18):
    model = StockResNet(depth, base_channels=16)
    model.eval()
    for name, tensor in model.state_dict().items():
        if 'bn' in name and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return model


def classifier_weights(model):
    return {**model.state_dict(), 'fc.weight': torch.zeros(10, 32), 'fc.bias': torch.zeros(10)}


def load(weights, **options):
    config = dict(type='pimae.ResNet', depth=18, base_channels=16, weights=str(weights))
    model = MODELS.build({**config, **options})
    model.init_weights()
    model.eval()
    return model


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """The files that a stand-in for the hub serves."""
    files = {}
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', lambda *key: files[key])
    return files


@pytest.mark.parametrize('source', ['hub', 'file', 'folder', 'torchvision'])
def test_every_source_gives_the_stored_network(source, hub, tmp_path):
    original, file = stock(), tmp_path / 'model.safetensors'
    save_file(classifier_weights(original), file)
    hub['timm/resnet18.a1_in1k', 'model.safetensors'] = file
    older = {k: v for k, v in classifier_weights(original).items() if 'tracked' not in k}
    torch.save(older, tmp_path / 'old.pth')
    names = dict(hub='timm/resnet18.a1_in1k', file=file, folder=tmp_path)
    images = torch.randn(1, 3, 40, 56)
    ours = load(names.get(source, tmp_path / 'old.pth'))(images)
    torch.testing.assert_close(ours, original(images), rtol=1e-4, atol=1e-4)


def test_fewer_stages_leave_the_rest_of_the_file(tmp_path):
    original = stock()
    torch.save(classifier_weights(original), tmp_path / 'all.pth')
    stages = dict(num_stages=2, strides=(1, 2), dilations=(1, 1), out_indices=(1,))
    model = load(tmp_path / 'all.pth', **stages)
    assert torch.equal(model.layer2[1].conv2.weight, original.layer2[1].conv2.weight)


def test_a_failed_download_says_what_to_fetch():
    with pytest.raises(UserError, match='timm/absent/resolve/main/model.safetensors.*weights=FILE'):
        load('timm/absent')


def test_weights_that_do_not_fit_are_refused(tmp_path):
    torch.save(stock(34).state_dict(), tmp_path / 'deeper.pth')  # holds every tensor of an 18
    torch.save({'state_dict': stock().state_dict()}, tmp_path / 'nested.pth')
    (tmp_path / 'cut.safetensors').write_bytes(b'\x40\0\0\0\0\0\0\0{')
    for name, cause in [
        (tmp_path / 'deeper.pth', 'not the weights of a ResNet-18'),
        (tmp_path / 'nested.pth', 'not the weights of a ResNet-18'),
        (tmp_path / 'cut.safetensors', 'damaged'),
        ('weights/absent.pth', 'no such file'),
    ]:
        with pytest.raises(UserError, match=cause):
            load(name)
