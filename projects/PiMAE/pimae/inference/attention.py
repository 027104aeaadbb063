"""Reading attention weights out of a model, which itself never forms them."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from torch import Tensor, nn

from pimae.layers.transformer import Attention


@contextmanager
def last_call(module: nn.Module) -> Iterator[SimpleNamespace]:
    """Yield an object that takes the ``args`` and ``output`` of each call of ``module``."""
    call = SimpleNamespace()
    with module.register_forward_hook(
        lambda _, args, out: vars(call).update(args=args, output=out)
    ):
        yield call


def attention_weights(
    attention: Attention, args: tuple, queries: slice, keys: slice = slice(None)
) -> Tensor:
    """(B, Q, K) weights for the ``args`` of a call, over those ``keys`` alone; the heads' mean."""
    query, key, value, bias = args
    q, k, _ = (
        x.unflatten(-1, (attention.heads, -1)).transpose(1, 2)
        for x in attention._project(query[:, queries], key[:, keys], value[:, keys])
    )
    logits = q @ k.mT * q.shape[-1] ** -0.5
    return (logits if bias is None else logits + bias[..., queries, keys]).softmax(-1).mean(1)
