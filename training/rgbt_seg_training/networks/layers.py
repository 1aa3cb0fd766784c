"""Small pieces that more than one network uses."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.core.errors import UserError, unknown_name

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STRIDES = (4, 8, 16, 32)


class Standardise(nn.Module):
    """From 0..255 to the statistics that a backbone expects, given for 0..1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("scale", 1 / 255 / torch.tensor(std).view(1, -1, 1, 1), False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) * self.scale


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def resize_like(features: Tensor, like: Tensor) -> Tensor:
    if features.shape[-2:] == like.shape[-2:]:
        return features
    return functional.interpolate(features, size=like.shape[-2:], mode="bilinear")


def create_backbone(name: str, pretrained: bool, **settings: Any) -> Any:
    """A timm feature extractor."""
    if not timm.is_model(name):
        family = timm.list_models(f"{name[:6]}*") or timm.list_models("mobilenet*")
        raise unknown_name("timm backbone", name, family)
    try:
        return timm.create_model(name, pretrained=pretrained, features_only=True, **settings)
    except (OSError, RuntimeError) as error:
        advice = " To train without its pretrained weights, pass pretrained=false."
        raise UserError(f"Cannot load '{name}': {error}{advice if pretrained else ''}") from error


def check_transformer(name: str) -> None:
    if not timm.is_model(name):
        raise unknown_name("vision transformer", name, timm.list_models("vit_*dinov2*"))


def transformer_width(name: str) -> int:
    check_transformer(name)
    with torch.device("meta"):
        return int(timm.create_model(name).num_features)  # type: ignore[arg-type]


def backbone_stages(name: str, pretrained: bool, inputs: int) -> tuple[nn.Sequential, list[int]]:
    """A backbone cut where it reaches each of `STRIDES`, and the channels there."""
    backbone = create_backbone(name, pretrained, in_chans=inputs)
    taps = {tap["reduction"]: tap for tap in backbone.feature_info}
    layers: dict[str, nn.Module] = {}
    for child_name, child in backbone.named_children():
        if child_name == "blocks":
            layers |= {f"blocks_{index}": block for index, block in enumerate(child)}
        else:
            layers[child_name] = child
    try:
        ends = [list(layers).index(taps[s]["module"].replace(".", "_")) + 1 for s in STRIDES]
    except (KeyError, ValueError) as error:
        raise UserError(
            f"'{name}' cannot be cut at strides {STRIDES}. Use a MobileNet, EfficientNet or ResNet."
        ) from error
    chain = list(layers.values())
    stages = (nn.Sequential(*chain[a:b]) for a, b in zip([0, *ends], ends, strict=False))
    return nn.Sequential(*stages), [taps[stride]["num_chs"] for stride in STRIDES]
