"""Quantisation-aware fine-tuning: the network learns under the rounding that int8 will do."""

import torch
from torch import Tensor, nn

from rgbt_seg_ros.models.quantise import ACTIVATION_STEPS, KERNEL_STEPS


def _convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]


@torch.no_grad()
def round_kernels(network: nn.Module) -> None:
    """Onto int8's levels. Folding BatchNorm scales whole filters, so they stay there in export."""
    for layer in _convolutions(network):
        step = layer.weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-9) / KERNEL_STEPS
        layer.weight.div_(step).round_().mul_(step)


def simulate_int8(network: nn.Module) -> None:
    """Kernels stay as they are, and BatchNorm and biases learn to make up for rounded features."""
    for layer in _convolutions(network):
        layer.weight.requires_grad_(False)
        layer.register_forward_pre_hook(_round_features)


def _round_features(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    """Between the median crop's extremes, as export calibrates."""
    (features,) = inputs
    # Export leaves the pixels exact, and the frozen first layer's output where it is fragile.
    if not features.requires_grad:
        return features
    crops = features.detach().permute(0, 2, 3, 1).flatten(1)
    low, high = crops.amin(1).median().clamp(max=0), crops.amax(1).median().clamp(min=1e-6)
    step, clipped = (high - low) / ACTIVATION_STEPS, features.clamp(low, high)
    # Hidden from autograd, so the gradient passes straight through the rounding.
    clipped.data.div_(step).round_().mul_(step)
    return clipped
