import pytest
import torch

from pimae.layers.dropout import dropout
from pimae.layers.pooling import linear_max
from pimae.ops.parallel import spread


@pytest.mark.parametrize('count', [0, 1, 2, 10])
def test_shares_cover_the_range_in_order(threads, count):
    shares = spread(lambda share: range(count)[share], count)
    assert [i for share in shares for i in share] == list(range(count))


def test_an_error_in_any_share_is_raised(threads):
    with pytest.raises(ZeroDivisionError):
        spread(lambda share: 1 / (9 - share.stop), 9)


def test_dropout_passes_the_gradient_of_what_it_kept(threads):
    x = (torch.rand(5, 33, 7) + 1).mT.requires_grad_()
    out = dropout(x, 0.25, training=True)
    out.sum().backward()
    assert 0 < (out == 0).sum() < out.numel()
    torch.testing.assert_close(x.grad, (out != 0) / 0.75)


def test_pooling_gives_a_tie_to_one_row_and_keeps_nan(threads):
    x = torch.ones(4, 3, 2, requires_grad=True)
    weight = torch.ones(20, 2, requires_grad=True)
    linear_max(x, weight).sum().backward()
    assert x.grad[..., 0].tolist() == [[20, 0, 0]] * 4 and (weight.grad == 4).all()
    spoilt = x.detach().clone()
    spoilt[2, 1] = torch.nan
    assert linear_max(spoilt, weight).isnan().sum(1).tolist() == [0, 0, 20, 0]
