"""The auxiliary heads' targets, made from augmented labels (section III-E, footnotes 1 and 2).

Each takes and gives NxHxW. They are made where the labels lie, as fetching those would stall a GPU.
"""

from math import pi, tan

import torch
from torch import Tensor
from torch.nn import functional

from rgbt_seg_ros.core.labels import NO_LABEL

_HALO_PX, _BLUR_SIGMA_PX = 4, 4


def binary_map(labels: Tensor) -> Tensor:
    """1 on every class but the background."""
    return torch.where(labels == NO_LABEL, labels, labels.sign())


def attention_map(labels: Tensor) -> Tensor:
    """The binary map without its specks, widened and blurred; from 0 to 1."""
    blurred = _dilate(-_dilate(-_objects(labels)), _HALO_PX)[:, None]
    reach = 4 * _BLUR_SIGMA_PX
    offsets = torch.arange(-reach, reach + 1, device=labels.device) / _BLUR_SIGMA_PX
    kernel = (-0.5 * offsets**2).softmax(0)
    with torch.autocast(labels.device.type, enabled=False):
        blurred = functional.pad(blurred, (reach,) * 4, "replicate")
        for shape in ((1, 1, 1, -1), (1, 1, -1, 1)):
            blurred = functional.conv2d(blurred, kernel.view(shape))
    return blurred[:, 0]


def object_boundary(labels: Tensor) -> Tensor:
    """Canny edges of the binary map. Every step in it is strong, so only the thinning is left."""
    objects = functional.pad(_objects(labels), (1, 1, 1, 1), "replicate")
    rows, columns = objects[:, :-2] + objects[:, 2:], objects[..., :-2] + objects[..., 2:]
    rows, columns = rows + 2 * objects[:, 1:-1], columns + 2 * objects[..., 1:-1]
    across, down = rows[..., 2:] - rows[..., :-2], columns[:, 2:] - columns[:, :-2]
    strength = across.abs() + down.abs()
    around, (height, width) = functional.pad(strength, (1, 1, 1, 1)), labels.shape[1:]

    def over(row: int, column: int) -> Tensor:
        return strength - around[:, 1 + row : 1 + row + height, 1 + column : 1 + column + width]

    falling, rising = ((over(-1, -side) > 0) & (over(1, side) > 0) for side in (1, -1))
    peaks = torch.where(across * down < 0, rising, falling)
    sector = tan(pi / 8)
    peaks = peaks.where(down.abs() >= sector * across.abs(), (over(0, -1) > 0) & (over(0, 1) >= 0))
    peaks = peaks.where(across.abs() >= sector * down.abs(), (over(-1, 0) > 0) & (over(1, 0) >= 0))
    return _known_edges(peaks, labels)


def class_boundary(labels: Tensor) -> Tensor:
    """Where any two classes meet, for datasets with no background."""
    return _known_edges(_dilate(labels.float()) != labels, labels)


def _objects(labels: Tensor) -> Tensor:
    return (binary_map(labels) == 1).float()


def _dilate(planes: Tensor, reach: int = 1) -> Tensor:
    return functional.max_pool2d(planes, 2 * reach + 1, 1, reach)


def _known_edges(edges: Tensor, labels: Tensor) -> Tensor:
    """Next to an ignored pixel, nobody knows whether there is an edge."""
    return edges.byte().masked_fill(_dilate(labels.float()) == NO_LABEL, NO_LABEL)
