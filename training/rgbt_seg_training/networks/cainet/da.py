"""Detail Aggregation (section III-D)."""

import torch
from torch import Tensor, nn

from ..layers import conv_bn_relu


class ReleasedDA(nn.Module):
    """As in the authors' code, which gates the RGB features alone."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(1, 1, 7, padding=3, bias=False)
        self.widen = nn.Conv2d(channels, outputs, 1)
        self.squeeze = nn.Conv2d(outputs, outputs // 16, 1, bias=False)
        self.excite = nn.Conv2d(outputs // 16, outputs, 1, bias=False)

    def forward(self, rgb: Tensor, aux: Tensor) -> Tensor:
        salience = self.spatial(aux.amax(1, keepdim=True))
        detail = self.widen(self.aggregate(rgb, aux, salience))
        peaks = detail.amax((2, 3), keepdim=True)
        return detail * self.excite(self.squeeze(peaks).relu()).sigmoid()

    def aggregate(self, rgb: Tensor, aux: Tensor, salience: Tensor) -> Tensor:
        return rgb * (rgb + salience).sigmoid() + salience


class DA(ReleasedDA):
    """Equation 8."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__(channels, outputs)
        both = 2 * channels
        depthwise = nn.Conv2d(both, both, 3, padding=1, groups=both, bias=False)
        self.combine = nn.Sequential(depthwise, conv_bn_relu(both, channels))
        nn.init.dirac_(depthwise.weight, groups=both)
        nn.init.zeros_(self.spatial.weight)
        nn.init.zeros_(self.excite.weight)

    def aggregate(self, rgb: Tensor, aux: Tensor, salience: Tensor) -> Tensor:
        combined = self.combine(torch.cat([rgb, aux], 1))
        return combined * (combined + salience).sigmoid() + aux
