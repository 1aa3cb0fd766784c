"""The RGB feature extraction module (section 3.2.1, formula 2)."""

from torch import Tensor, nn

from ..layers import conv_bn_relu
from .criss_cross import CrissCrossAttention
from .handover import halve, hand_over


class DenseStep(nn.Module):
    """A dilated 3x3, and an asymmetric pair that sees the pixels which it skips."""

    def __init__(self, width: int, dilation: int, length: int) -> None:
        super().__init__()
        self.dilated = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, bias=False)
        self.tall = nn.Conv2d(width, width, (length, 1), padding=(length // 2, 0), bias=False)
        self.wide = nn.Conv2d(width, width, (1, length), padding=(0, length // 2), bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        # An even length leaves one row and column too many.
        asymmetric = self.wide(self.tall(features))[:, :, :height, :width]
        return self.norm(self.dilated(features) + asymmetric).relu()


class BFEM(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.narrow = conv_bn_relu(inputs, width)
        self.steps = nn.ModuleList(DenseStep(width, rate, rate + 2) for rate in (1, 2, 3))
        self.halve = halve()
        self.attention = CrissCrossAttention(width)
        self.hand_over = hand_over(width, outputs)

    def forward(self, features: Tensor) -> Tensor:
        dense = self.narrow(features)
        for step in self.steps:
            dense = dense + step(dense)
        return self.hand_over(self.attention(self.attention(self.halve(dense))))
