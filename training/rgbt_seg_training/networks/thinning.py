"""Fewer filters in a stem's first layer, whose large output takes much of a small network's time.

A filter is silenced for training and only removed for export, so checkpoints keep one shape.
"""

import torch
from torch import Tensor, nn


def _first_layers(stem: nn.Module) -> tuple[nn.Conv2d, nn.BatchNorm2d, nn.Conv2d, nn.BatchNorm2d]:
    first, second, *_ = (each for each in stem.modules() if isinstance(each, nn.Conv2d))
    norm, second_norm, *_ = (each for each in stem.modules() if isinstance(each, nn.BatchNorm2d))
    return first, norm, second, second_norm


def _feeds_one_dense_layer(stem: nn.Module) -> bool:
    """As in MobileNetV4. A depthwise layer or a shortcut needs every one of its channels."""
    _, _, second, _ = _first_layers(stem)
    return second.groups == 1 and second.stride != (1, 1)


@torch.no_grad()
def silence_filters(stem: nn.Module, kept: int, pixels: Tensor) -> None:
    """Keeps those that best stand in for the rest on `pixels`, and has the next layer use them."""
    _, norm, second, second_norm = _first_layers(stem)
    if not _feeds_one_dense_layer(stem) or (norm.weight != 0).sum() <= kept:
        return
    seen: list[Tensor] = []
    hook, was_training = (
        second.register_forward_pre_hook(lambda _, x: seen.extend(x)),
        norm.training,
    )
    stem.eval()(pixels)
    stem.train(was_training)
    hook.remove()
    covariance = seen[0].transpose(0, 1).flatten(1).cov().double()
    worth = second.weight.square().sum((0, 2, 3))
    unexplained, chosen = covariance.clone(), list[int]()
    for _ in range(kept):
        variances = unexplained.diagonal().clamp(min=1e-9)
        gains = (worth * unexplained.square()).sum(1) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        unexplained -= unexplained[best].outer(unexplained[best]) / variances[best]
    stand_ins = torch.zeros_like(covariance)
    stand_ins[chosen] = covariance[chosen][:, chosen].pinverse() @ covariance[chosen]
    kernel = torch.einsum("oihw,ki->okhw", second.weight, stand_ins.float())
    assert second_norm.running_mean is not None
    second_norm.running_mean += (kernel - second.weight).sum((2, 3)) @ seen[0].mean((0, 2, 3))
    second.weight.copy_(kernel)
    silent = [number for number in range(len(covariance)) if number not in chosen]
    norm.weight[silent] = norm.bias[silent] = 0


@torch.no_grad()
def remove_silent_filters(stem: nn.Module) -> None:
    first, norm, second, _ = _first_layers(stem)
    heard = (norm.weight != 0) | (norm.bias != 0)
    if heard.all() or not _feeds_one_dense_layer(stem):
        return
    for values in (first.weight, *norm.parameters(), norm.running_mean, norm.running_var):
        assert values is not None
        values.data = values[heard]
    second.weight.data = second.weight[:, heard]
