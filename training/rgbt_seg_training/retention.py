"""Keeps what a model knew while it is fine-tuned, with none of the data that it learnt from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .checkpoint import class_weights_of
from .losses import class_cover, distillation
from .networks.base import Network

_LEARNT_RATE = 0.15
"""The share of the learning rate for all but the layers that name classes."""
_TEMPERATURE = 2.0
_WEIGHT_BESIDE_NEW = 30
"""A new class pulls at the shared features far harder than a new camera does."""
_LEFT_OUT = -1e4


def unseen_classes(parent: Network, classes: tuple[str, ...], pixels: np.ndarray) -> list[str]:
    """Those that the parent knows and no label shows: nothing in the data holds them."""
    shown = zip(classes, pixels, strict=True)
    return [name for name, count in shown if name in parent.spec.classes and not count]


class Retention(nn.Module):
    """Distils the parent's odds among the classes that a cell's label does not name.

    Those odds carry what it knows of classes that the frames lack, and they never contradict a
    label. A cell with no label teaches nothing, as the parent may well be wrong there.

    Where the label is a new class, that class inherits the odds of the parent's first choice. Left
    free, it would rise so far as to take the old classes that look like it.
    """

    def __init__(
        self, parent: Network, classes: tuple[str, ...], unseen: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.parent, known = parent.eval().requires_grad_(False), parent.spec.classes
        self._ours = [index for index, name in enumerate(classes) if name in known]
        self._theirs = [known.index(classes[index]) for index in self._ours]
        self._new = [index for index, name in enumerate(classes) if name not in known]
        self._unseen = [classes.index(name) for name in unseen]

    def hold(self, network: Network) -> None:
        """Fixes BatchNorm's statistics, and the weights that name the unseen classes."""
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        self._naming = class_weights_of(network)
        for name, weights in network.named_parameters():
            if name in self._naming and len(weights) == len(network.spec.classes):
                weights.register_hook(self._without_unseen)

    def rate(self, name: str) -> float:
        """The share of the learning rate for the held network's weights of that name."""
        return 1 if name in self._naming else _LEARNT_RATE

    def _without_unseen(self, gradient: Tensor) -> Tensor:
        # Adam would follow their faint, steady gradient downwards at full speed.
        gradient = gradient.clone()
        gradient[self._unseen] = 0
        return gradient

    def forward(
        self, rgb: Tensor, aux: Tensor, logits: Tensor, labels: Tensor, sets: int
    ) -> Tensor:
        with torch.no_grad():
            before = self.parent(rgb, aux)[:, self._theirs].float()
            before = functional.interpolate(before, logits.shape[-2:], mode="bilinear")
        cover = class_cover(labels, logits, sets) > 0
        named = cover[:, self._ours] | ~cover.any(1, keepdim=True)
        heirs, first = cover[:, self._new], before.amax(1, keepdim=True)
        named = torch.cat([named | (heirs.any(1, keepdim=True) & (before == first)), ~heirs], 1)
        before = torch.cat([before, first.expand_as(heirs)], 1)
        now, before = (
            (each / _TEMPERATURE).masked_fill(named, _LEFT_OUT)
            for each in (logits[:, self._ours + self._new].float(), before)
        )
        return distillation(now, before) * (_WEIGHT_BESIDE_NEW if self._new else 1)
