"""The auxiliary heads' targets, made from augmented labels (section III-E, footnotes 1 and 2)."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from rgbt_seg_ros.core.labels import NO_LABEL

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_HALO = np.ones((9, 9), np.uint8)
_BLUR_SIGMA_PX = 4.0


def binary_map(labels: np.ndarray) -> np.ndarray:
    """1 on every class but the background."""
    return np.where(labels == NO_LABEL, labels, labels > 0)


def attention_map(labels: np.ndarray) -> np.ndarray:
    """The binary map without its specks, widened and blurred; from 0 to 1."""
    objects = (binary_map(labels) == 1).astype(np.float32)
    widened = cv2.dilate(cv2.erode(objects, _NEIGHBOURS), _HALO)
    return cv2.GaussianBlur(widened, (0, 0), _BLUR_SIGMA_PX)


def object_boundary(labels: np.ndarray) -> np.ndarray:
    """Canny edges of the binary map."""
    objects = (binary_map(labels) == 1).astype(np.uint8)
    return _known_edges(cv2.Canny(objects * 255, 100, 200) > 0, labels)


def class_boundary(labels: np.ndarray) -> np.ndarray:
    """Where any two classes meet, for datasets with no background."""
    return _known_edges(cv2.dilate(labels, _NEIGHBOURS) != labels, labels)


def for_batch(make: Callable[[np.ndarray], np.ndarray], labels: Tensor) -> Tensor:
    maps = np.stack([make(image) for image in labels.byte().cpu().numpy()])
    return torch.from_numpy(maps).to(labels.device)


def _known_edges(edges: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Next to an ignored pixel, nobody knows whether there is an edge."""
    unknown = cv2.dilate(labels, _NEIGHBOURS) == NO_LABEL
    return np.where(unknown, np.uint8(NO_LABEL), edges)
