"""MobileNetV2 at output stride 16 (section III-A)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.core.errors import UserError

from ..layers import create_backbone

_DILATIONS = {4: 2, 5: 4}
"""By timm's block number; these two give F4 and F5."""


class DilatedDepthwise(nn.Conv2d):
    """A pretrained depthwise 3x3, dilated and with no stride."""

    def __init__(self, plain: nn.Conv2d, dilation: int) -> None:
        width = plain.in_channels
        super().__init__(width, width, 3, 1, dilation, dilation, groups=width, bias=False)
        self.weight = plain.weight

    def forward(self, features: Tensor) -> Tensor:
        batch, channels, height, width = features.shape
        step = self.dilation[0]
        if not self.training or not features.is_cpu or height % step or width % step:
            return super().forward(features)
        # oneDNN has no fast gradient for this layer, but it has for the same sums taken
        # undilated on each of the interleaved grids.
        rows, columns = height // step, width // step
        grids = features.permute(0, 2, 3, 1).reshape(batch, rows, step, columns, step, channels)
        grids = grids.permute(0, 2, 4, 1, 3, 5).flatten(0, 2).permute(0, 3, 1, 2)
        grids = functional.conv2d(grids, self.weight, padding=1, groups=channels)
        woven = grids.unflatten(0, (batch, step, step)).permute(0, 4, 1, 5, 2, 3)
        return woven.reshape(batch, height, width, channels).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    """Pixels to F1..F5, at strides 4, 8, 16, 16 and 16. A grey image is fed three times."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, pretrained: bool, mean: tuple[float, ...], std: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1), persistent=False)
        if not name.startswith("mobilenetv2"):
            raise UserError(f"CAINet needs a MobileNetV2, such as mobilenetv2_100, not '{name}'.")
        backbone = create_backbone(name, pretrained)
        self.stem = nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks[0])
        self.stages = nn.ModuleList(backbone.blocks[1:6])
        self.channels: list[int] = [stage[-1].bn3.num_features for stage in backbone.blocks[1:6]]
        for number, dilation in _DILATIONS.items():
            for block in backbone.blocks[number]:
                block.conv_dw = DilatedDepthwise(block.conv_dw, dilation)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        # In the authors' order of operations: `Standardise` rounds otherwise, and their GCM's hard
        # softmax magnifies that past 1e-4 in the logits.
        levels = [self.stem((pixels / 255 - self.mean) / self.std)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]
