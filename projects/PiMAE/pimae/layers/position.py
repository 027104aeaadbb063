"""Position codes."""

import torch
from torch import Tensor, nn


def sincos_grid(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    """MAE's fixed code (rows * columns, width): sines and cosines of the column, then the row."""
    count = width // 4
    frequencies = 10000 ** (-torch.arange(count, device=device) / count)
    index = torch.arange(rows * columns, device=device)[:, None]
    column, row = index % columns * frequencies, index // columns * frequencies
    return torch.cat([column.sin(), column.cos(), row.sin(), row.cos()], dim=1)


class LearnedPosition(nn.Module):
    """A two-layer code (..., width) of a position (..., 3) in metres."""

    def __init__(self, width: int, hidden: int = 128):
        super().__init__()
        self.fc1 = nn.Linear(3, hidden)
        self.fc2 = nn.Linear(hidden, width)

    def forward(self, xyz: Tensor) -> Tensor:
        # Not a matrix product, which bf16 autocast would feed a point 5 m away centimetres off.
        hidden = sum((xyz[..., i, None] * self.fc1.weight[:, i] for i in range(3)), self.fc1.bias)
        return self.fc2(nn.functional.gelu(hidden))
