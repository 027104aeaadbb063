import pytest
import torch

from pimae.layers import attention_kernels
from pimae.layers.attention_kernels import attend


@pytest.fixture(autouse=True)
def always_tile(monkeypatch):
    monkeypatch.setattr(attention_kernels, '_FEWEST', 0)


def kept_weights(seed, shape, rate):
    """Which weights that seed keeps, read off uniform attention to one-hot values."""
    scenes, heads, queries, tokens = shape
    q, k = torch.zeros(scenes, heads, queries, tokens), torch.zeros(scenes, heads, tokens, tokens)
    torch.manual_seed(seed)
    return attend(q, k, torch.eye(tokens).expand_as(k), None, rate) > 0


@pytest.mark.parametrize('tile', [100, 1000, 10000])
@pytest.mark.parametrize('most_kept', [0, 10000])
@pytest.mark.parametrize('masked', [False, True])
def test_values_and_gradients_equal_the_formula(monkeypatch, threads, tile, most_kept, masked):
    monkeypatch.setattr(attention_kernels, '_MOST_KEPT', most_kept)
    monkeypatch.setattr(attention_kernels, '_TILE', tile)
    torch.manual_seed(0)
    q, k, v = inputs = [torch.randn(2, 3, n, 8, requires_grad=True) for n in (19, 23, 23)]
    bias = torch.randn(2, 1, 19, 23).masked_fill(torch.rand(2, 1, 19, 23) < 0.3, -torch.inf)
    inputs += [bias.requires_grad_()] * masked
    probe = torch.randn(2, 19, 3, 8).transpose(1, 2)
    weights = (q @ k.mT / 8**0.5 + (bias if masked else 0)).softmax(-1)
    expected = (weights * kept_weights(1, weights.shape, 0.3) / 0.7) @ v

    torch.manual_seed(1)
    found = attend(q, k, v, bias if masked else None, 0.3)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, probe) for y in (found, expected)))


def test_dropout_has_its_rate_and_no_pattern():
    kept = kept_weights(0, (2, 2, 512, 256), 0.1).float()
    assert kept.mean() == pytest.approx(0.9, abs=0.002)
    others = [kept.roll(1, axis) for axis in range(4)] + [kept_weights(1, kept.shape, 0.1).float()]
    for other in others:
        assert torch.corrcoef(torch.stack([kept.flatten(), other.flatten()]))[0, 1].abs() < 0.008


def test_extreme_logits_hidden_rows_and_nan():
    torch.manual_seed(0)
    q, k = torch.zeros(1, 1, 4, 40), torch.zeros(1, 1, 40, 40)
    bias = torch.randn(4, 40) * 30 + torch.tensor([[1e4], [-1e4], [-torch.inf], [0]])
    bias[3, 7] = torch.nan
    weights = attend(q, k, torch.eye(40).expand_as(k), bias, 1e-9)[0, 0]
    torch.testing.assert_close(weights[:2], bias[:2].softmax(1), rtol=2e-5, atol=1e-28)
    assert (weights[2] == 0).all() and weights[3].isnan().all()


def test_mixed_precision():
    q = torch.randn(1, 2, 16, 8, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast('cpu', torch.bfloat16):
        out = attend(q, q, q, None, 0.1)
        out.sum().backward()
    assert out.dtype == torch.bfloat16 and q.grad.isfinite().all()
