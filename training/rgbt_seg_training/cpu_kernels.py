"""Keeps mixed-precision training on a CPU away from kernels that are slow in bf16."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class _Gradients(torch.autograd.Function):
    """Those of a depthwise convolution that is padded by half its kernel."""

    @staticmethod
    def forward(context: Any, features: Tensor, kernel: Tensor, layer: nn.Conv2d) -> Tensor:
        context.save_for_backward(features, kernel)
        context.settings = layer.stride, layer.padding, layer.dilation, layer.groups
        return functional.conv2d(features, kernel, None, *context.settings)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (features, kernel), ((down, across), *unstrided) = context.saved_tensors, context.settings
        # Spread back over the input's pixels, the gradient needs only a forward convolution.
        spread = torch.zeros_like(features)
        spread[:, :, ::down, ::across] = gradient
        to_features = functional.conv2d(spread, kernel.flip(2, 3), None, 1, *unstrided)
        if not context.needs_input_grad[1]:
            return to_features, None, None
        if kernel.shape[2:] != (3, 3):
            features, gradient = features.float(), gradient.float()
        to_kernel = conv2d_weight(features, kernel.shape, gradient, *context.settings)
        return to_features, to_kernel, None


class _Depthwise(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != "cpu" or features.dtype != torch.bfloat16:
            return super().forward(features)
        return _Gradients.apply(features, self.weight.bfloat16(), self)


def avoid_slow_kernels(network: nn.Module) -> None:
    """oneDNN's bf16 gradients of strided or wide depthwise layers take many times its fp32 ones."""
    for layer in network.modules():
        if type(layer) is not nn.Conv2d or layer.bias is not None:
            continue
        depthwise = layer.groups == layer.in_channels == layer.out_channels > 1
        sides = zip(layer.kernel_size, layer.dilation, strict=True)
        centred = layer.padding == tuple((size - 1) * gap / 2 for size, gap in sides)
        if depthwise and centred and (layer.stride, layer.kernel_size) != ((1, 1), (3, 3)):
            layer.__class__ = _Depthwise
