"""Distillation from a large self-supervised network's features, computed once for each frame."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from rgbt_seg_ros.core.errors import UserError, unknown_name
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.datasets import Sample

from .networks.base import Network
from .networks.layers import Standardise, conv_bn_relu

HINTS = "hints.npy"
STRIDE, CHANNELS = 16, 128
_BASIS_FRAMES, _HEAD_WIDTH = 32, 192


class _Teacher:
    """A timm vision transformer, shown each frame at one patch for each cell."""

    def __init__(self, name: str, cells: tuple[int, int], device: torch.device) -> None:
        if not timm.is_model(name):
            raise unknown_name("hint_teacher", name, timm.list_models("vit_*dinov2*"))
        try:
            model: Any = timm.create_model(name, pretrained=True, dynamic_img_size=True)
        except TypeError as error:
            raise UserError(f"hint_teacher={name} is not a vision transformer.") from error
        except (OSError, RuntimeError) as error:
            raise UserError(f"Cannot load hint_teacher={name}: {error}") from error
        self.size = np.multiply(cells, model.patch_embed.patch_size)
        statistics = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        self.standardise = Standardise(*statistics).to(device)
        self.model, self.device = model.eval().to(device), device

    def __call__(self, sample: Sample) -> Tensor:
        """Cells by channels."""
        rgb = cv2.resize(sample.read().rgb, self.size.tolist(), interpolation=cv2.INTER_AREA)
        pixels = torch.from_numpy(rgb[None]).to(self.device).permute(0, 3, 1, 2)
        tokens = self.model.forward_features(self.standardise(pixels))
        return tokens[0, self.model.num_prefix_tokens :].cpu().double()


@torch.no_grad()
def write_hints(
    name: str, samples: Sequence[Sample], size: tuple[int, int], device: torch.device, path: Path
) -> None:
    """The teacher's principal components, as frames x rows x columns x `CHANNELS`."""
    columns, rows = (side // STRIDE for side in size)
    teacher = _Teacher(name, (columns, rows), device)
    seen = torch.cat([teacher(each) for each in samples[:: ceil(len(samples) / _BASIS_FRAMES)]])
    mean, basis = seen.mean(0), torch.linalg.eigh(seen.T.cov()).eigenvectors[:, -CHANNELS:]
    with atomic_path(path) as draft:
        shape = len(samples), rows, columns, CHANNELS
        hints = np.lib.format.open_memmap(draft, "w+", np.float16, shape)
        for index, sample in enumerate(tqdm(samples, "Hints", unit="frame")):
            hints[index] = ((teacher(sample) - mean) @ basis).view(shape[1:]).numpy()
        hints.flush()


def crop_hints(
    hints: np.ndarray, window: np.ndarray, frame_size: tuple[int, ...], crop_size: tuple[int, int]
) -> np.ndarray:
    """A frame's hints at the centres of a crop's cells, channels first; zero outside the frame."""
    centres = ((np.arange(ceil(side / STRIDE)) + 0.5) * STRIDE - 0.5 for side in crop_size)
    in_frame = cv2.transform(np.dstack(np.meshgrid(*centres)), cv2.invertAffineTransform(window))
    grid = torch.tensor((in_frame + 0.5) / frame_size * 2 - 1, dtype=torch.float32)
    planes = torch.from_numpy(hints.astype(np.float32)).permute(2, 0, 1)
    return functional.grid_sample(planes[None], grid[None], align_corners=False)[0].numpy()


class HintLoss(nn.Module):
    """How far a network's latest features are from predicting the hints, by their cosine."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        layer, width = network.hinted_layer()
        self.head = nn.Sequential(
            conv_bn_relu(width, _HEAD_WIDTH), nn.Conv2d(_HEAD_WIDTH, CHANNELS, 1)
        )
        self._features: list[Tensor] = []
        layer.register_forward_hook(lambda _, __, features: self._features.append(features))

    def forward(self, hints: Tensor) -> Tensor:
        likeness = torch.cosine_similarity(self.head(self._features.pop()).float(), hints)
        known = hints.any(1)
        return ((1 - likeness) * known).sum() / known.sum().clamp(min=1)
