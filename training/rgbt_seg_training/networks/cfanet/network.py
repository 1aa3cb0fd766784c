"""CFANet as in the paper's section 3.1, with the ablations of section 4.5."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ..aspp import ASPP
from ..base import Network, NetworkSpec
from ..layers import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Standardise,
    backbone_stages,
    conv_bn_relu,
    resize_like,
)
from .afcfm import AFCFM
from .bfem import BFEM
from .dfem import DFEM
from .frh import FRH
from .handover import halve, hand_over
from .scm import SCM

Extractor = Literal["bfem", "dfem", "aspp", "none"]
Width = Annotated[int, Field(gt=0, le=2048, multiple_of=8)]

HEADS = (2, 2, 4, 4)
KEY_POOLS = (8, 4, 2, 1)
"""At every stage, AFCFM's keys lie on the grid of stride 32."""


@dataclass(frozen=True)
class CFANetOptions:
    widths: tuple[Width, Width, Width, Width] = (64, 128, 256, 256)
    """The channels inside the modules at strides 4, 8, 16 and 32."""
    rgb_module: Extractor = "bfem"
    depth_module: Extractor = "dfem"
    interaction: bool = True
    """Off, each module's result stays in its own branch."""
    afcfm: bool = True
    scm: bool = True
    """A sum replaces each of these two that is off."""
    frh: bool = True


class CFANet(Network):
    Options = CFANetOptions

    def __init__(self, spec: NetworkSpec, options: CFANetOptions, pretrained: bool) -> None:
        super().__init__(spec, options, pretrained)
        widths = options.widths
        self.standardise_rgb = Standardise(IMAGENET_MEAN, IMAGENET_STD)
        self.standardise_aux = Standardise((0.5,), (0.2,))
        self.rgb_encoder, channels = backbone_stages(spec.backbone, pretrained, 3)
        self.aux_encoder, _ = backbone_stages(spec.backbone, pretrained, 1)
        between = list(zip(channels, widths, channels[1:], strict=False))
        self.rgb_modules = nn.ModuleList(_extractor(options.rgb_module, *c) for c in between)
        self.aux_modules = nn.ModuleList(_extractor(options.depth_module, *c) for c in between)

        self.narrow_rgb = nn.ModuleList(map(conv_bn_relu, channels, widths))
        self.narrow_aux = nn.ModuleList(map(conv_bn_relu, channels, widths))
        self.afcfm = nn.ModuleList(map(AFCFM, widths, HEADS, KEY_POOLS)) if options.afcfm else None

        self.decoder = nn.ModuleList(map(_decoder_block, widths[1:], widths))
        self.scm = nn.ModuleList(SCM(width, gated=options.scm) for width in widths[:-1])
        self.last_block = conv_bn_relu(widths[0], widths[0], 3)
        self.frh = FRH(widths[0]) if options.frh else None
        self.classifier = nn.Conv2d(widths[0], len(spec.classes), 1)

    def forward(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        rgb = self.rgb_encoder[0](self.standardise_rgb(rgb))
        aux = self.aux_encoder[0](self.standardise_aux(aux))
        fused = [self._fuse(0, rgb, aux)]
        for level in (1, 2, 3):
            rgb, aux = self._encode(level, rgb, aux)
            fused.append(self._fuse(level, rgb, aux))

        decoded = fused[3]
        for level in (2, 1, 0):
            decoded = self.scm[level](self.decoder[level](decoded), fused[level])
        decoded = self.last_block(decoded)
        return self.classifier(self.frh(fused[0], decoded) if self.frh else decoded)

    def hinted_layer(self) -> tuple[nn.Module, int]:
        return self.scm[2], self.options.widths[2]

    def _encode(self, level: int, rgb: Tensor, aux: Tensor) -> tuple[Tensor, Tensor]:
        """Formula 1: each branch's next stage, plus what was extracted from the other branch."""
        extracted = self.rgb_modules[level - 1](rgb), self.aux_modules[level - 1](aux)
        for_rgb, for_aux = extracted[::-1] if self.options.interaction else extracted
        rgb, aux = self.rgb_encoder[level](rgb), self.aux_encoder[level](aux)
        return rgb + resize_like(for_rgb, rgb), aux + resize_like(for_aux, aux)

    def _fuse(self, level: int, rgb: Tensor, aux: Tensor) -> Tensor:
        rgb, aux = self.narrow_rgb[level](rgb), self.narrow_aux[level](aux)
        return self.afcfm[level](rgb, aux) if self.afcfm else rgb + aux


def _extractor(kind: Extractor, inputs: int, width: int, outputs: int) -> nn.Module:
    match kind:
        case "bfem":
            return BFEM(inputs, width, outputs)
        case "dfem":
            return DFEM(inputs, outputs)
        case "aspp":
            return nn.Sequential(ASPP(inputs, width), halve(), hand_over(width, outputs))
        case "none":
            return nn.Sequential(halve(), hand_over(inputs, outputs))


def _decoder_block(inputs: int, outputs: int) -> nn.Sequential:
    """Ends four times as wide as `outputs`, for SCM's pixel shuffle."""
    widen = nn.Conv2d(inputs, 4 * outputs, 1)
    # A cell's four pixels start out equal, or the shuffle would draw a chequerboard.
    with torch.no_grad():
        for parameter in widen.parameters():
            parameter.copy_(parameter[:outputs].repeat_interleave(4, 0))
    return nn.Sequential(conv_bn_relu(inputs, inputs, 3), widen)
