"""The real-time network: a stem for each sensor, one shared trunk, and a light pyramid."""

from dataclasses import dataclass
from itertools import islice

from torch import Tensor, nn

from ..losses import Criterion
from .base import Network, NetworkSpec
from .layers import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    STRIDES,
    Standardise,
    backbone_stages,
    conv_bn_relu,
    resize_like,
)


@dataclass(frozen=True)
class RealtimeOptions:
    widths: tuple[int, int, int, int] = (32, 64, 64, 96)
    """The pyramid's channels at strides 4, 8, 16 and 32."""
    coarse_loss: float = 0.4
    """The weight of a training-only head at stride 16."""


class RealtimeNet(Network):
    Options = RealtimeOptions

    def __init__(self, spec: NetworkSpec, options: RealtimeOptions, pretrained: bool) -> None:
        super().__init__(spec, options, pretrained)
        self.standardise_rgb = Standardise(IMAGENET_MEAN, IMAGENET_STD)
        self.standardise_aux = Standardise((0.4,), (0.2,))
        self.rgb_encoder, channels = backbone_stages(spec.backbone, pretrained, 3)
        self.aux_encoder = backbone_stages(spec.backbone, pretrained, 1)[0][:2]
        widths = options.widths
        self.lateral = nn.ModuleList(map(conv_bn_relu, channels, widths))
        # Each level is refined at its own stride and leaves with the next finer level's width.
        leaving = (widths[0], *widths[:-1])
        self.refine = nn.ModuleList(map(conv_bn_relu, widths, leaving, (3, 3, 3, 3)))
        self.classifier = nn.Conv2d(widths[0], len(spec.classes), 1)
        self.coarse_classifier = nn.Conv2d(widths[1], len(spec.classes), 1)

    def forward(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        return self.classifier(self._pyramid(rgb, aux)[0])

    def losses(
        self,
        rgb: Tensor,
        aux: Tensor,
        labels: Tensor,
        criterion: Criterion,
        stage: str,
        *frozen: Tensor,
    ) -> tuple[dict[str, Tensor], Tensor]:
        pyramid = self._pyramid(rgb, aux)
        logits = self.classifier(pyramid[0])
        coarse = self.options.coarse_loss * criterion(self.coarse_classifier(pyramid[2]), labels)
        return {"segmentation": criterion(logits, labels), "coarse": coarse}, logits

    def _pyramid(self, rgb: Tensor, aux: Tensor) -> list[Tensor]:
        """Decoded features, finest first."""
        rgb, aux = self.standardise_rgb(rgb), self.standardise_aux(aux)
        encoded = []
        for rgb_stage, aux_stage in zip(self.rgb_encoder, self.aux_encoder, strict=False):
            rgb, aux = rgb_stage(rgb), aux_stage(aux)
            encoded.append(rgb + aux)
        for shared_stage in self.rgb_encoder[2:]:
            encoded.append(shared_stage(encoded[-1]))

        decoded: list[Tensor] = []
        for level in reversed(range(len(STRIDES))):
            features = self.lateral[level](encoded[level])
            if decoded:
                features = features + resize_like(decoded[0], features)
            decoded.insert(0, self.refine[level](features))
        return decoded

    def hinted_layer(self) -> tuple[nn.Module, int]:
        return self.refine[2], self.options.widths[1]

    def stems(self) -> list[nn.Module]:
        return [
            nn.Sequential(self.standardise_rgb, self.rgb_encoder[0]),
            nn.Sequential(self.standardise_aux, self.aux_encoder[0]),
        ]

    def freeze_for_fine_tuning(self) -> None:
        # The first filters and the wide depthwise ones: few weights, but slow gradients on a CPU.
        for encoder in (self.rgb_encoder, self.aux_encoder):
            for first in islice(encoder[0].children(), 2):
                first.requires_grad_(False)
            for layer in encoder.modules():
                if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3:
                    layer.requires_grad_(False)
