"""Keeps mixed-precision training on a CPU away from kernels that are slow in bf16."""

import torch
from torch import Tensor, nn


class _FloatConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != "cpu" or not torch.is_autocast_enabled("cpu"):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def avoid_slow_kernels(network: nn.Module) -> None:
    """oneDNN's bf16 gradients of strided or wide depthwise layers take many times its fp32 ones."""
    for layer in network.modules():
        depthwise = type(layer) is nn.Conv2d and layer.groups == layer.in_channels > 1
        if depthwise and (layer.stride, layer.kernel_size) != ((1, 1), (3, 3)):
            layer.__class__ = _FloatConv2d
