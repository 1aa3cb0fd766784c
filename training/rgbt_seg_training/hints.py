"""Distillation from a large self-supervised network's features."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path

from .features import STRIDE, best_device
from .networks.base import Network
from .networks.layers import conv_bn_relu

HINTS = "hints.npy"
CHANNELS = 128
_BASIS_FRAMES, _HEAD_WIDTH = 64, 192


def write_hints(files: Sequence[Path | None], size: tuple[int, int], path: Path) -> None:
    """Each frame's principal components, as frames x rows x columns x `CHANNELS`. None is zero."""
    shape = len(files), size[1] // STRIDE, size[0] // STRIDE, CHANNELS
    if path.exists() and np.load(path, mmap_mode="r").shape == shape:
        return

    def read(file: Path) -> Tensor:
        return torch.from_numpy(np.load(file)).to(best_device()).float()

    hinted = {index: file for index, file in enumerate(files) if file}
    if not hinted:
        raise UserError("teacher_skips leaves no frame for the hint_teacher.")
    sample = list(hinted.values())[:: ceil(len(hinted) / _BASIS_FRAMES)]
    seen = torch.cat([read(file).flatten(0, 1) for file in sample])
    basis = torch.linalg.eigh(seen.T.cov().cpu()).eigenvectors[:, -CHANNELS:].to(seen.device)
    mean = seen.mean(0)
    with atomic_path(path) as draft:
        hints = np.lib.format.open_memmap(draft, "w+", np.float16, shape)
        for index, file in hinted.items():
            planes = ((read(file) - mean) @ basis).permute(2, 0, 1)[None]
            planes = functional.interpolate(planes, shape[1:3], mode="bilinear")
            hints[index] = planes[0].permute(1, 2, 0).half().cpu().numpy()
        hints.flush()


def crop_hints(
    hints: np.ndarray, window: np.ndarray, frame_size: tuple[int, ...], crop_size: tuple[int, int]
) -> np.ndarray:
    """A frame's hints at the centres of a crop's cells, channels first; zero outside the frame."""
    centres = ((np.arange(ceil(side / STRIDE)) + 0.5) * STRIDE - 0.5 for side in crop_size)
    in_frame = cv2.transform(np.dstack(np.meshgrid(*centres)), cv2.invertAffineTransform(window))
    grid = torch.tensor((in_frame + 0.5) / frame_size * 2 - 1, dtype=torch.float32)
    planes = torch.tensor(hints).float().permute(2, 0, 1)
    return functional.grid_sample(planes[None], grid[None], align_corners=False)[0].numpy()


def live_hints(features: Tensor) -> Tensor:
    """From both sensors' features of a batch: RGB's, less what all its cells share."""
    rgb = features.chunk(2, 1)[0].float()
    return rgb - rgb.mean((0, 2, 3), keepdim=True)


class HintLoss(nn.Module):
    """How far a network's latest features are from predicting the hints, by their cosine."""

    def __init__(self, network: Network, channels: int) -> None:
        super().__init__()
        layer, width = network.hinted_layer()
        self.head = nn.Sequential(
            conv_bn_relu(width, _HEAD_WIDTH), nn.Conv2d(_HEAD_WIDTH, channels, 1)
        )
        self._features: list[Tensor] = []
        layer.register_forward_hook(lambda _, __, features: self._features.append(features))

    def forward(self, hints: Tensor) -> Tensor:
        if not self._features:  # An early stage has left that layer out.
            return hints.new_zeros(())
        likeness = torch.cosine_similarity(self.head(self._features.pop()).float(), hints.float())
        known = hints.any(1)
        return ((1 - likeness) * known).sum() / known.sum().clamp(min=1)
