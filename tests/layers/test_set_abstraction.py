import copy

import pytest
import torch

from pimae.layers import set_abstraction
from pimae.layers.set_abstraction import PointPool
from tests.detection import fill_weights


def plain_pool(pool, offsets, features, neighbours):
    x = torch.cat([offsets, features[torch.arange(len(features))[:, None, None], neighbours]], -1)
    for layer in pool.layers:
        x = layer.norm(layer.linear(x).flatten(0, 2)).relu().unflatten(0, neighbours.shape)
    return x.amax(2)


@pytest.mark.parametrize('training', [True, False])
@pytest.mark.parametrize('channels', [0, 2, 12])
def test_pooling_equals_the_plain_layers(monkeypatch, device, training, channels):
    monkeypatch.setattr(set_abstraction, '_ROWS_IN_CACHE', 50)
    torch.manual_seed(0)
    pool = fill_weights(PointPool(channels, (8, 10, 40))).to(device).train(training)
    assert (pool.layers[-1].norm.weight < 0).any()
    plain = copy.deepcopy(pool).double()
    offsets = torch.randn(2, 11, 5, 3, device=device)
    features = torch.randn(2, 30, channels, device=device, requires_grad=True)
    neighbours = torch.randint(30, (2, 11, 5), device=device)
    probe = torch.randn(2, 11, 40, device=device)

    results = []
    for module, out in (
        (pool, pool(offsets, features, neighbours)),
        (plain, plain_pool(plain, offsets.double(), features.double(), neighbours)),
    ):
        gradients = torch.autograd.grad((out * probe).sum(), [features, *module.parameters()])
        results.append([out, *gradients, *module.buffers()])
    torch.testing.assert_close(*results, check_dtype=False, atol=1e-4, rtol=1e-4)


def test_nan_is_not_pooled_away():
    offsets = torch.randn(1, 2, 4, 3)
    offsets[0, 0, 1] = torch.nan
    out = PointPool(0, (4, 4)).eval()(offsets, torch.zeros(1, 1, 0), torch.zeros(1, 2, 4).long())
    assert out[0, 0].isnan().all() and out[0, 1].isfinite().all()
