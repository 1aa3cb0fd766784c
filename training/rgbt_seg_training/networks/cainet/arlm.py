"""The Attention Residual Learning Module (section III-E)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

conv_bn_relu6 = partial(Conv2dNormActivation, activation_layer=nn.ReLU6)


class ARLM(nn.Module):
    """One decoder stage. Its product feeds an auxiliary head, and its sum a segmentation head."""

    def __init__(self, skip: int, product: int, total: int, align_corners: bool) -> None:
        super().__init__()
        self.align_corners = align_corners
        inputs = skip + product + total
        self.branches = nn.ModuleList(conv_bn_relu6(inputs, skip, dilation=d) for d in (1, 2, 4))
        self.merge = conv_bn_relu6(3 * skip, skip, 1)
        self.guide = conv_bn_relu6(total, skip, 1)

    def forward(self, skip: Tensor, product: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        if skip.shape[2:] != total.shape[2:]:
            product, total = (
                functional.interpolate(
                    coarse, skip.shape[2:], mode="bilinear", align_corners=self.align_corners
                )
                for coarse in (product, total)
            )
        joined = torch.cat([skip, product, total], 1)
        merged = self.merge(torch.cat([branch(joined) for branch in self.branches], 1))
        guide = self.guide(total)
        product = merged * guide
        return product, product + guide
