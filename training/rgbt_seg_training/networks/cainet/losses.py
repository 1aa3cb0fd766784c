"""The terms of equation 13. Equation 11, weighted cross-entropy, is the recipe's `loss`."""

import torch
from torch import Tensor
from torch.nn import functional

from rgbt_seg_ros.core.labels import NO_LABEL

from ...losses import Criterion, LossWeights

LOVASZ_STRIDE = 4
"""That of the final logits. Sorting every pixel would cost sixteen times as much."""


def attention_loss(logits: Tensor, target: Tensor, labels: Tensor) -> Tensor:
    """Equation 9, for each image over its labelled cells: squared error less correlation."""
    maps = torch.stack([target, (labels != NO_LABEL).float()], 1)
    wanted, known = functional.interpolate(maps, logits.shape[2:], mode="area").flatten(2).unbind(1)
    predicted = logits.float().sigmoid().flatten(1)
    weights = known / known.sum(1, keepdim=True).clamp(min=1e-6)

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum(1, keepdim=True)

    a, b = predicted - mean(predicted), wanted - mean(wanted)
    correlation = mean(a * b) * (mean(a * a) * mean(b * b) + 1e-8).rsqrt()
    return (mean((predicted - wanted) ** 2) - correlation).mean()


def lovasz_softmax(logits: Tensor, labels: Tensor) -> Tensor:
    """Equation 10, over the classes in the batch."""
    centres = slice(LOVASZ_STRIDE // 2, None, LOVASZ_STRIDE)
    labels = labels[:, centres, centres]
    logits = functional.interpolate(logits.float(), labels.shape[1:], mode="bilinear")
    # Masked and not picked out, as a shape that depends on the labels would stall a GPU.
    ids, classes = labels.flatten(), torch.arange(logits.shape[1], device=labels.device)
    truth = (ids == classes[:, None]).float()
    present = truth.amax(1, keepdim=True)
    probabilities = logits.softmax(1).transpose(0, 1).flatten(1)
    errors = (truth - probabilities).abs() * (ids != NO_LABEL) * present
    with torch.no_grad():
        order = errors.argsort(dim=1, descending=True)
        ranked = truth.gather(1, order)
        area = ranked.sum(1, keepdim=True)
        jaccard = 1 - (area - ranked.cumsum(1)) / (area + (1 - ranked).cumsum(1))
        steps = jaccard.diff(dim=1, prepend=torch.zeros_like(area))
        slopes = torch.empty_like(steps).scatter_(1, order, steps)
    return (errors * slopes).sum() / present.sum().clamp(min=1)


def binary_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Equation 12 on two logits, with ENet's weights for the batch's own zeros and ones."""
    pixels = torch.stack([(target == 0).sum(), (target == 1).sum()])
    return Criterion(LossWeights(class_balance=1.0), pixels)(logits, target)


def decoder_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy with no class weights."""
    return Criterion(LossWeights(), torch.ones(logits.shape[1], device=labels.device))(
        logits, labels
    )
