"""CAINet as in the paper's figure 3, with its staged schedule and its ablations."""

from dataclasses import dataclass
from typing import Literal, get_args

from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.labels import has_background

from ...losses import Criterion
from ..aspp import ASPP
from ..base import Network, NetworkSpec
from ..layers import IMAGENET_MEAN, IMAGENET_STD, conv_bn_relu
from . import targets
from .arlm import ARLM, conv_bn_relu6
from .cacr import CACR, ReleasedCACR
from .da import DA, ReleasedDA
from .encoder import Encoder
from .gcm import GCM, ReleasedGCM
from .losses import attention_loss, binary_loss, decoder_loss, lovasz_softmax

Supervision = Literal["decoder", "target", "attention", "binary", "boundary"]

DETAIL_WIDTH, GLOBAL_WIDTH = 64, 128
_VARIANTS = {"paper": (DA, CACR, GCM), "release": (ReleasedDA, ReleasedCACR, ReleasedGCM)}


@dataclass(frozen=True)
class CAINetOptions:
    variant: Literal["paper", "release"] = "paper"
    """The paper's equations, or the authors' code, which their checkpoints need."""
    da: bool = True
    cacr: bool = True
    gcm: bool = True
    """Table IV: ASPP replaces each of these three that is off."""
    arlm: bool = True
    """Off is table IV's baseline: ASPP on the two F5, and none of the four modules."""
    supervision: tuple[Supervision, ...] = get_args(Supervision)
    """Table V: the losses of the last stage. Without `target`, the global decoder predicts."""
    scenery: tuple[str, ...] = ()
    """Classes that the auxiliary targets count as background, beside class 0."""


class CAINet(Network):
    Options = CAINetOptions
    stages = ("branches", "gcm", "all")

    def __init__(self, spec: NetworkSpec, options: CAINetOptions, pretrained: bool) -> None:
        super().__init__(spec, options, pretrained)
        self.supervision = _usable_supervision(options, spec.classes)
        classes = len(spec.classes)
        self.rgb_encoder = Encoder(spec.backbone, pretrained, IMAGENET_MEAN, IMAGENET_STD)
        self.aux_encoder = Encoder(spec.backbone, pretrained, (0.449,) * 3, (0.226,) * 3)
        channels = self.rgb_encoder.channels
        self.rgb_decoder = _decoder(channels[-1], classes)
        self.aux_decoder = _decoder(channels[-1], classes)
        self.global_decoder = _decoder(GLOBAL_WIDTH, classes)
        if not options.arlm:
            self.baseline = ASPP(2 * channels[-1], GLOBAL_WIDTH)
            return

        # Everything from here on is listed coarse to fine.
        da, cacr, gcm = _VARIANTS[options.variant]
        cr5, cr4, cr3 = pairs = [2 * width for width in channels[:1:-1]]
        self.cacr = nn.ModuleList(cacr(c) if options.cacr else ASPP(c, c) for c in pairs)
        self.gcm = (gcm if options.gcm else ASPP)(sum(pairs), GLOBAL_WIDTH)
        self.da = nn.ModuleList(
            da(c, DETAIL_WIDTH) if options.da else ASPP(2 * c, DETAIL_WIDTH)
            for c in channels[1::-1]
        )
        skips = (cr4, cr3, DETAIL_WIDTH, DETAIL_WIDTH)
        self.arlm = nn.ModuleList(
            ARLM(*widths, align_corners=options.variant == "release")
            for widths in zip(skips, (cr5, *skips), (GLOBAL_WIDTH, *skips), strict=False)
        )
        self.head = nn.Sequential(
            conv_bn_relu6(DETAIL_WIDTH, DETAIL_WIDTH), nn.Conv2d(DETAIL_WIDTH, classes, 1)
        )
        self.target_heads = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in skips[:3])
        self.auxiliary_heads = nn.ModuleList(map(nn.Conv2d, skips, (1, 1, 2, 2), (1, 1, 1, 1)))

    def forward(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        levels = self._encode(rgb, aux)
        reasoned, context = self._interact(levels)
        if "target" not in self.supervision:
            return self.global_decoder(context)
        _, totals = self._refine(levels, reasoned, context)
        return self._predict(totals[-1], rgb)

    def losses(
        self,
        rgb: Tensor,
        aux: Tensor,
        labels: Tensor,
        criterion: Criterion,
        stage: str,
        *frozen: Tensor,
    ) -> tuple[dict[str, Tensor], Tensor]:
        supervision = self.supervision if stage == "all" else {"decoder"}
        terms, plain = {}, criterion.plain(labels)
        levels = self._encode(rgb, aux)
        if "decoder" in supervision:
            logits = self.rgb_decoder(levels[0][0])
            terms["rgb"] = decoder_loss(logits, plain)
            terms["aux"] = decoder_loss(self.aux_decoder(levels[0][1]), plain)
        if stage == "branches":
            return terms, logits

        reasoned, context = self._interact(levels)
        if "decoder" in supervision:
            logits = self.global_decoder(context)
            terms["global"] = decoder_loss(logits, plain)
        if supervision == {"decoder"}:
            return terms, logits

        products, totals = self._refine(levels, reasoned, context)
        if "target" in supervision:
            p1, p2, p3 = (head(x) for head, x in zip(self.target_heads, totals, strict=False))
            logits = self._predict(totals[-1], rgb)
            terms["p1"], terms["p2"] = lovasz_softmax(p1, plain), lovasz_softmax(p2, plain)
            terms["p3"], terms["p4"] = criterion(p3, labels), criterion(logits, labels)
        for label, name in enumerate(self.spec.classes):
            if name in self.options.scenery:
                plain = plain.masked_fill(plain == label, 0)
        return terms | self._auxiliary_losses(products, plain), logits

    def hinted_layer(self) -> tuple[nn.Module, int]:
        return self.gcm if self.options.arlm else self.baseline, GLOBAL_WIDTH

    def _encode(self, rgb: Tensor, aux: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The two sensors' F5 to F1."""
        return list(zip(self.rgb_encoder(rgb), self.aux_encoder(aux), strict=True))[::-1]

    def _interact(self, levels: list[tuple[Tensor, Tensor]]) -> tuple[list[Tensor], Tensor]:
        """CR5 to CR3, and G."""
        if not self.options.arlm:
            return [], self.baseline(*levels[0])
        reasoned = [cacr(*pair) for cacr, pair in zip(self.cacr, levels[:3], strict=True)]
        return reasoned, self.gcm(*reasoned)

    def _refine(
        self, levels: list[tuple[Tensor, Tensor]], reasoned: list[Tensor], context: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The four ARLM stages' products and sums."""
        details = [da(*pair) for da, pair in zip(self.da, levels[3:], strict=True)]
        products, totals = [reasoned[0]], [context]
        for arlm, skip in zip(self.arlm, reasoned[1:] + details, strict=True):
            product, total = arlm(skip, products[-1], totals[-1])
            products.append(product)
            totals.append(total)
        return products[1:], totals[1:]

    def _predict(self, total: Tensor, image: Tensor) -> Tensor:
        """P4."""
        logits = self.head(total)
        if self.options.variant == "release":
            # Two corner-aligned steps place edges where no single resize would.
            height, width = image.shape[2:]
            for size in ((height // 2, width // 2), (height, width)):
                logits = functional.interpolate(logits, size, mode="bilinear", align_corners=True)
        return logits

    def _auxiliary_losses(self, products: list[Tensor], labels: Tensor) -> dict[str, Tensor]:
        def predicted(stage: int) -> Tensor:
            return self.auxiliary_heads[stage](products[stage])

        terms = {}
        if "attention" in self.supervision:
            attention = targets.attention_map(labels)
            terms["attention1"] = attention_loss(predicted(0), attention, labels)
            terms["attention2"] = attention_loss(predicted(1), attention, labels)
        if "binary" in self.supervision:
            terms["binary"] = binary_loss(predicted(2), targets.binary_map(labels))
        if "boundary" in self.supervision:
            objects = has_background(self.spec.classes)
            edges = targets.object_boundary if objects else targets.class_boundary
            terms["boundary"] = binary_loss(predicted(3), edges(labels))
        return terms


def _usable_supervision(options: CAINetOptions, classes: tuple[str, ...]) -> set[str]:
    usable: set[str] = set(options.supervision)
    if not options.arlm:
        usable &= {"decoder"}
    if not has_background(classes):
        usable -= {"attention", "binary"}
    if not usable & {"decoder", "target"}:
        raise UserError(
            "Nothing would teach CAINet its classes: options.supervision needs 'decoder', "
            "or 'target' with options.arlm on."
        )
    return usable


def _decoder(inputs: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(inputs, 64, 3),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        conv_bn_relu(64, 64, 3),
        nn.Conv2d(64, classes, 1),
    )
