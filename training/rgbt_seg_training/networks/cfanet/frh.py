"""The feature refinement head (section 3.4.1)."""

import torch
from torch import Tensor, nn

from ..layers import conv_bn_relu


class FRH(nn.Module):
    """Joins the first fused features with the last decoded ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.join = conv_bn_relu(2 * width, width)
        self.spatial = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
            nn.Conv2d(width, width, 1),
        )
        self.channel = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(width, width // 4, 1),
            nn.ReLU(),
            nn.Conv2d(width // 4, width, 1),
        )

    def forward(self, first: Tensor, last: Tensor) -> Tensor:
        joined = self.join(torch.cat([first, last], 1))
        return joined * (self.spatial(joined).sigmoid() + (self.channel(joined).sigmoid() + 1))
