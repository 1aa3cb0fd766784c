"""Atrous spatial pyramid pooling: what replaces a removed module in both papers' ablations."""

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from .layers import conv_bn_relu


class ASPP(nn.Module):
    """Takes any number of maps of one size, `inputs` channels in all."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = outputs // 4
        dilated = (Conv2dNormActivation(inputs, width, dilation=rate) for rate in (6, 12, 18))
        self.branches = nn.ModuleList([conv_bn_relu(inputs, width), *dilated])
        # No BatchNorm here, unlike torchvision's: it cannot train on a batch of one pixel.
        self.image = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(inputs, width, 1), nn.ReLU())
        self.merge = conv_bn_relu(5 * width, outputs)

    def forward(self, *maps: Tensor) -> Tensor:
        features = torch.cat(maps, 1)
        scales = [branch(features) for branch in self.branches]
        return self.merge(torch.cat([*scales, self.image(features).expand_as(scales[0])], 1))
