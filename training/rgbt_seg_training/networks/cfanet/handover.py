"""The ending that BFEM and DFEM share, which fits their result to the next encoder stage."""

from torch import nn


def halve() -> nn.Module:
    """Centred on the same pixels as an encoder's strided 3x3."""
    return nn.AvgPool2d(3, stride=2, padding=1)


def hand_over(inputs: int, outputs: int) -> nn.Sequential:
    """A 1x1 that starts silent, so the pretrained stage that it is added to starts undisturbed."""
    norm = nn.BatchNorm2d(outputs)
    nn.init.zeros_(norm.weight)
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), norm)
