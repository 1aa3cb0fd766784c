"""What the tests of both papers' modules share."""

import torch

from rgbt_seg_training.networks import build_network
from rgbt_seg_training.networks.base import NetworkSpec
from rgbt_seg_training.recipe import load_recipe

CLASSES = ("background", "car", "person")


def scrambled(module):
    """In float64 with no weight at its start: modules that start as the identity hide faults."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module.double().eval().requires_grad_(False)


def features(channels, height=3, width=4):
    return torch.randn(1, channels, height, width, dtype=torch.float64)


def pixels(image):
    """1xCxHxW as one column for each pixel."""
    return image[0].flatten(1)


def project(layer, columns):
    """A 1x1 convolution, one column at a time."""
    bias = 0 if layer.bias is None else layer.bias
    return torch.stack([layer.weight.flatten(1) @ column + bias for column in columns.T], 1)


def slide(kernel, planes, dilation=1):
    """An OxIxHxW kernel over zero-padded IxHxW planes, one tap at a time."""
    result = planes.new_zeros(len(kernel), *planes.shape[1:])
    for y, x in torch.ones(planes.shape[1:]).nonzero().tolist():
        for i, j in torch.ones(kernel.shape[2:]).nonzero().tolist():
            row = y + (i - kernel.shape[2] // 2) * dilation
            column = x + (j - kernel.shape[3] // 2) * dilation
            if 0 <= row < planes.shape[1] and 0 <= column < planes.shape[2]:
                result[:, y, x] += kernel[:, :, i, j] @ planes[:, row, column]
    return result


def slide_each(kernel, planes):
    """A depthwise convolution."""
    return torch.cat([slide(k[None], p[None]) for k, p in zip(kernel, planes, strict=True)])


def from_recipe(name, *overrides, classes=CLASSES):
    recipe = load_recipe(name, overrides)
    torch.manual_seed(0)
    return build_network(
        NetworkSpec(recipe.network, recipe.backbone, recipe.modality, classes, recipe.options)
    )


def batch(height=32, width=48):
    """Two frames of noise, labelled with both objects and an ignored strip."""
    torch.manual_seed(0)
    labels = torch.zeros(2, height, width, dtype=torch.uint8)
    labels[:, 4:20, 4:16], labels[:, 10:28, 20:30], labels[:, :, -3:] = 1, 2, 255
    return 255 * torch.rand(2, 3, height, width), 255 * torch.rand(2, 1, height, width), labels


def module_names(network):
    return {type(module).__name__ for module in network.modules()}


SMALL = {
    "realtime": ("street",),
    "cainet": ("cainet-mfnet", "backbone=mobilenetv2_035"),
    "cainet release": ("cainet-mfnet", "backbone=mobilenetv2_035", "options.variant=release"),
    "cfanet": ("cfanet-nyuv2", "backbone=test_resnet", "options.widths=[16,16,16,16]"),
}
