"""The segmentation loss that a recipe describes, and distillation."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.core.labels import NO_LABEL

_NEIGHBOURHOOD, _DISTANT_DENSITY = (15, 9), 0.06
"""Rows and columns of cells, and the share of them that a distant person fills."""


@dataclass(frozen=True)
class LossWeights:
    cross_entropy: float = 1.0
    dice: float = 0.0
    class_balance: float = 0.0
    """The power of ENet's class weights, 1 / ln(1.02 + share of pixels); 0 turns them off."""
    people: float = 0.0
    """The weight of a second cross-entropy, of `person` against all the other classes."""


class Criterion(nn.Module):
    """Cross-entropy and Dice, taken at the logits' own stride.

    Each cell is taught the share of it that each class covers. That keeps the position of an edge
    within a cell, at a sixteenth of the cost of upsampling stride-4 logits. A label that is
    a set of classes is met by the sum of their probabilities.
    """

    class_weights: Tensor
    sets: Tensor

    def __init__(
        self,
        weights: LossWeights,
        class_pixels: Tensor,
        allowed: Tensor | None = None,
        person: int | None = None,
    ) -> None:
        """`allowed` is from `LabelSets`."""
        super().__init__()
        self.weights, self.person = weights, person
        shares = class_pixels / class_pixels.sum().clamp(min=1)
        self.register_buffer("class_weights", torch.log(1.02 + shares) ** -weights.class_balance)
        classes = len(class_pixels)
        sets = shares.new_zeros(0, classes) if allowed is None else allowed[classes:].float()
        self.register_buffer("sets", sets, persistent=False)

    def plain(self, labels: Tensor) -> Tensor:
        """Without the sets, for losses that need one class a pixel."""
        return labels.masked_fill(labels >= len(self.class_weights), NO_LABEL)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        classes = logits.shape[1]
        cover, set_cover = class_cover(labels, logits, len(self.sets)).tensor_split([classes], 1)
        with torch.autocast(logits.device.type, enabled=False):
            log_probabilities = logits.float().contiguous().log_softmax(1)
            probabilities = log_probabilities.exp()
            weighted = cover * self.class_weights.view(-1, 1, 1)
            met, total = (weighted * log_probabilities).sum(), weighted.sum()
            known = cover.sum(1, keepdim=True).expand_as(cover)
            if len(self.sets):
                within = torch.einsum("sc,nchw->nshw", self.sets, probabilities).clamp(min=1e-9)
                weighted = set_cover * self.class_weights.min()
                met, total = met + (weighted * within.log()).sum(), total + weighted.sum()
                # A set also tells of each class outside it that it is absent.
                known = known + torch.einsum("sc,nshw->nchw", 1 - self.sets, set_cover)
            loss = -self.weights.cross_entropy * met / total.clamp(min=1e-6)
            if self.weights.dice:
                loss = loss + self.weights.dice * _dice(probabilities * known, cover)
            if self.weights.people and self.person is not None:
                planes = (each[:, self.person] for each in (log_probabilities, cover, known))
                loss = loss + self.weights.people * _one_against_all(*planes)
        return loss


def class_cover(labels: Tensor, logits: Tensor, sets: int = 0) -> Tensor:
    """The share of each cell of `logits` that each code covers; ignored pixels cover nothing."""
    batch, _, rows, columns = logits.shape
    classes = logits.shape[1] + sets
    height, width = labels.shape[-2:]
    row = torch.arange(height, device=labels.device) * rows // height
    column = torch.arange(width, device=labels.device) * columns // width
    ids = labels.masked_fill(labels == NO_LABEL, classes).long()
    slots = (ids * (rows * columns) + (row[:, None] * columns + column)).flatten(1)
    share = torch.full((), rows * columns / (height * width), device=labels.device)
    cover = share.new_zeros(batch, (classes + 1) * rows * columns)
    cover.scatter_add_(1, slots, share.expand(slots.shape))
    return cover.view(batch, classes + 1, rows, columns)[:, :classes]


def distillation(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """The mean divergence, over cells, from a teacher's prediction."""
    taught = functional.interpolate(teacher_logits.float(), logits.shape[-2:], mode="bilinear")
    divergence = functional.kl_div(
        logits.float().log_softmax(1), taught.log_softmax(1), reduction="none", log_target=True
    )
    return divergence.sum(1).mean()


def _one_against_all(log_probability: Tensor, cover: Tensor, known: Tensor) -> Tensor:
    """Cells in and around a large figure weigh less, so that a distant one counts nearly as much.

    Misses and false finds are weighed alike, which keeps the probabilities honest.
    """
    log_absence = (-log_probability.expm1()).clamp(min=1e-6).log()
    met = cover * log_probability + (known - cover) * log_absence
    figures = torch.maximum(cover, log_probability.detach().exp() * known)
    density = functional.avg_pool2d(figures, _NEIGHBOURHOOD, 1, [n // 2 for n in _NEIGHBOURHOOD])
    weights = (density / _DISTANT_DENSITY).clamp(min=1) ** -0.7
    return -(weights * met).sum() / known.sum().clamp(min=1)


def _dice(probabilities: Tensor, cover: Tensor) -> Tensor:
    """Over the classes in the batch, in the form that is zero when soft labels are met."""
    per_class = (0, 2, 3)
    labelled = cover.sum(per_class)
    missed = (probabilities - cover).abs().sum(per_class)
    present = labelled > 0
    losses = missed / (probabilities.sum(per_class) + labelled + 1)
    return (losses * present).sum() / present.sum().clamp(min=1)
