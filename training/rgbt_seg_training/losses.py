"""The segmentation loss that a recipe describes, and distillation."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.core.labels import NO_LABEL


@dataclass(frozen=True)
class LossWeights:
    cross_entropy: float = 1.0
    dice: float = 0.0
    class_balance: float = 0.0
    """The power of ENet's class weights, 1 / ln(1.02 + share of pixels); 0 turns them off."""


class Criterion(nn.Module):
    """Cross-entropy and Dice, taken at the logits' own stride.

    Each cell is taught the share of it that each class covers. That keeps the position of an edge
    within a cell, at a sixteenth of the cost of upsampling stride-4 logits.
    """

    class_weights: Tensor

    def __init__(self, weights: LossWeights, class_pixels: Tensor) -> None:
        super().__init__()
        self.weights = weights
        shares = class_pixels / class_pixels.sum().clamp(min=1)
        self.register_buffer("class_weights", torch.log(1.02 + shares) ** -weights.class_balance)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        cover = class_cover(labels, logits)
        log_probabilities = logits.float().contiguous().log_softmax(1)
        weighted = cover * self.class_weights.view(-1, 1, 1)
        cross_entropy = -(weighted * log_probabilities).sum() / weighted.sum().clamp(min=1e-6)
        loss = self.weights.cross_entropy * cross_entropy
        if self.weights.dice:
            loss = loss + self.weights.dice * _dice(log_probabilities.exp(), cover)
        return loss


def class_cover(labels: Tensor, logits: Tensor) -> Tensor:
    """The share of each cell of `logits` that each class covers; ignored pixels cover nothing."""
    batch, classes, rows, columns = logits.shape
    height, width = labels.shape[-2:]
    row = torch.arange(height, device=labels.device) * rows // height
    column = torch.arange(width, device=labels.device) * columns // width
    ids = labels.masked_fill(labels == NO_LABEL, classes).long()
    slots = (ids * (rows * columns) + (row[:, None] * columns + column)).flatten(1)
    share = torch.tensor(rows * columns / (height * width), device=labels.device)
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


def _dice(probabilities: Tensor, cover: Tensor) -> Tensor:
    """Over the classes in the batch, in the form that is zero when soft labels are met."""
    probabilities = probabilities * cover.sum(1, keepdim=True)
    per_class = (0, 2, 3)
    labelled = cover.sum(per_class)
    missed = (probabilities - cover).abs().sum(per_class)
    present = labelled > 0
    losses = missed / (probabilities.sum(per_class) + labelled + 1)
    return (losses * present).sum() / present.sum().clamp(min=1)
