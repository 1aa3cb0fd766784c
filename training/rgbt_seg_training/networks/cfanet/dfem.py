"""The depth feature extraction module (section 3.2.2, formula 3)."""

from torch import Tensor, nn

from .handover import halve, hand_over
from .pooling import pool_channels, pool_pixels


class DFEM(nn.Module):
    """The sum of the features under four gates. Each group of a convolution makes one gate."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(2, 2, 3, padding=1, groups=2)
        self.channel = nn.Conv1d(2, 2, 3, padding=1, groups=2)
        self.halve = halve()
        self.hand_over = hand_over(inputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        spatial = self.spatial(pool_channels(features)).sigmoid().sum(1, keepdim=True)
        channel = self.channel(pool_pixels(features)).sigmoid().sum(1)[:, :, None, None]
        return self.hand_over(self.halve(features * spatial + features * channel))
