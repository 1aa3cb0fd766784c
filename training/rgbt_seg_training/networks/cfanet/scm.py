"""The skip connection module (section 3.4.2, formula 7)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers import resize_like


class SCM(nn.Module):
    """Joins a skip with decoded features of half its size and four times its width."""

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        self.gate = nn.Conv2d(2 * width, width, 1) if gated else None

    def forward(self, decoded: Tensor, skip: Tensor) -> Tensor:
        shuffled = resize_like(functional.pixel_shuffle(decoded, 2), skip)
        if self.gate is None:
            return shuffled + skip
        return shuffled + skip * self.gate(torch.cat([shuffled, skip], 1)).sigmoid()
