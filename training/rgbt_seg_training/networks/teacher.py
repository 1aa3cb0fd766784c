"""The teacher: a small head on a frozen vision transformer's features of both sensors."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .base import Network, NetworkSpec
from .layers import conv_bn_relu, resize_like, transformer_width


@dataclass(frozen=True)
class TeacherOptions:
    width: int = 192
    detail_width: int = 48
    scenery: tuple[str, ...] = ()
    """Classes that only frames of RGB alone name. Elsewhere they are all background."""


class Teacher(Network):
    """It holds no backbone: `features.py` runs that, once for each image."""

    Options = TeacherOptions
    takes_features = True
    is_scenery: Tensor

    def __init__(self, spec: NetworkSpec, options: TeacherOptions, pretrained: bool) -> None:
        super().__init__(spec, options, pretrained)
        channels = transformer_width(spec.backbone)
        width, detail = options.width, options.detail_width
        # One projection serves both sensors, so that classes which are labelled only on RGB frames
        # are learnt for the second sensor too.
        self.project = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(channels, width, 1), nn.GELU())
        self.adapt_aux = nn.Conv2d(width, width, 1)
        self.trust = nn.Conv2d(width, 1, 1)
        self.context = conv_bn_relu(width, width, 3)
        self.enlarge = nn.Sequential(nn.Conv2d(width, 4 * detail, 1), nn.PixelShuffle(2))
        self.edges = nn.Sequential(nn.Conv2d(4, 16, 4, 4), nn.ReLU(), conv_bn_relu(16, detail, 3))
        self.refine = nn.Sequential(
            conv_bn_relu(detail, detail, 3), conv_bn_relu(detail, detail, 3)
        )
        self.classifier = nn.Conv2d(detail, len(spec.classes), 1)
        is_scenery = torch.tensor([name in options.scenery for name in spec.classes])
        self.register_buffer("is_scenery", is_scenery.view(-1, 1, 1), persistent=False)

    def forward(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        features, alive = frozen
        first, second = (self.project(each.float()) for each in features.chunk(2, 1))
        both = torch.stack([first, second + self.adapt_aux(second)], 1)
        trust = self.trust(both.flatten(0, 1)).unflatten(0, (-1, 2)).float()
        fused = (both * trust.masked_fill(~alive[..., None, None, None], -1e4).softmax(1)).sum(1)
        edges = self.edges(torch.cat([rgb, aux], 1) / 128 - 1)
        coarse = resize_like(self.enlarge(fused + self.context(fused)), edges)
        return self.classifier(coarse + self.refine(coarse + edges))

    def lesson(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        """RGB alone shares the scenery out, as only such frames have labels for it.

        To the backbone, a thermal image of trees looks much like sky. Left to teach themselves,
        the two sensors together come to call all scenery that.
        """
        both, (features, alive) = self(rgb, aux, *frozen).float(), frozen
        if not set(self.options.scenery) & set(self.spec.classes):
            return both
        rgb_alive = alive & (torch.arange(2, device=alive.device) == 0)
        alone = self(rgb, 0 * aux, features, rgb_alive).float()
        shares = alone - self._all_scenery(alone)
        return torch.where(self.is_scenery, self._all_scenery(both) + shares, both)

    def _all_scenery(self, logits: Tensor) -> Tensor:
        return logits.masked_fill(~self.is_scenery, -torch.inf).logsumexp(1, keepdim=True)
