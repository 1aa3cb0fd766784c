"""The maximum and the mean, over pixels or over channels, that CFANet's gates look at."""

import torch
from torch import Tensor


def pool_pixels(features: Tensor) -> Tensor:
    """Bx2xC, ready for a 1-D convolution along the channels."""
    return torch.stack([features.amax((2, 3)), features.mean((2, 3))], 1)


def pool_channels(features: Tensor) -> Tensor:
    """Bx2xHxW."""
    return torch.cat([features.amax(1, keepdim=True), features.mean(1, keepdim=True)], 1)
