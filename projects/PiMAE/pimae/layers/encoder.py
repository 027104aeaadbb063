"""The pre-trained stacks, as a detector holds them."""

from collections import OrderedDict

from torch import Tensor, nn

from pimae.layers.transformer import TransformerStack


def init_xavier(module: nn.Module) -> None:
    """Draw every matrix of ``module`` from Xavier's uniform distribution, as DETR does."""
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


def stacked_encoder(stacks: dict[str, dict]) -> nn.Sequential:
    """Named stacks that run in turn, so that each can take the weights of a pre-trained one.

    Args:
        stacks: Maps each name to the arguments of a :class:`TransformerStack`.
    """
    encoder = nn.Sequential(
        OrderedDict((name, TransformerStack(**stack)) for name, stack in stacks.items())
    )
    init_xavier(encoder)
    return encoder


def run_stacks(encoder: nn.Sequential, x: Tensor, **context: Tensor | None) -> Tensor:
    """Pass ``x`` (B, N, C) through a ``stacked_encoder``, giving each block the ``context``."""
    for stack in encoder:
        x = stack(x, **context)
    return x
