"""A frozen vision transformer's features, computed once for each image and kept on disk."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np
import timm
import torch
from torch import Tensor
from torch.nn import functional

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.geometry import Letterbox, Size, size_of

from .networks.layers import Standardise, check_transformer

STRIDE = 16
"""The pixels of a fitted frame that one patch stands for."""


def cells_of(size: Size) -> Size:
    return max(1, round(size[0] / STRIDE)), max(1, round(size[1] / STRIDE))


class FeatureCache:
    """Keyed by the pixels, so runs share it whatever their datasets are called."""

    def __init__(self, backbone: str) -> None:
        check_transformer(backbone)
        self.backbone, self._lock = backbone, Lock()
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.folder = Path(root, "rgbt_seg_ros", "features", backbone)

    def path(self, image: np.ndarray, cells: Size) -> Path:
        """Of the rows x columns x channels of fp16 for an RGB or grey image. Computed if new."""
        key = hashlib.blake2b(np.ascontiguousarray(image).data, digest_size=12).hexdigest()
        path = self.folder / f"{key}-{cells[0]}x{cells[1]}.npy"
        if not path.exists():
            features = self.compute(image, cells)
            with atomic_path(path) as draft:
                np.save(draft, features)
        return path

    @torch.no_grad()
    def compute(self, image: np.ndarray, cells: Size) -> np.ndarray:
        with self._lock:
            size = np.multiply(cells, self._model[0].patch_embed.patch_size).tolist()
        shrinks = size[0] < image.shape[1]
        image = cv2.resize(
            image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        )
        pixels = torch.from_numpy(np.atleast_3d(image)[None]).to(best_device()).permute(0, 3, 1, 2)
        return self._tokens(pixels, cells)[0].half().cpu().numpy()

    @torch.no_grad()
    def of_crops(self, rgb: Tensor, aux: Tensor) -> Tensor:
        """Both sensors' channels for a batch of network inputs. These are not kept."""
        cells = cells_of((rgb.shape[3], rgb.shape[2]))
        size = np.multiply(cells[::-1], self._model[0].patch_embed.patch_size).tolist()
        pixels = functional.interpolate(torch.cat([rgb, aux.expand_as(rgb)]), size, mode="bilinear")
        return torch.cat(self._tokens(pixels, cells).chunk(2), 3).permute(0, 3, 1, 2)

    def _tokens(self, pixels: Tensor, cells: Size) -> Tensor:
        (model, standardise), device = self._model, pixels.device
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device)):
            tokens = model.forward_features(standardise(pixels))[:, model.num_prefix_tokens :]
        return tokens.unflatten(1, cells[::-1])

    @cached_property
    def _model(self) -> tuple[Any, Standardise]:
        try:
            model: Any = timm.create_model(self.backbone, pretrained=True, dynamic_img_size=True)
        except TypeError as error:
            raise UserError(f"{self.backbone} is not a vision transformer.") from error
        except (OSError, RuntimeError) as error:
            raise UserError(f"Cannot load {self.backbone}: {error}") from error
        device = best_device()
        statistics = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        return model.eval().to(device), Standardise(*statistics).to(device)


def feature_files(cache: FeatureCache, frame: Frame, card: ModelCard, has_aux: bool) -> list[Path]:
    """The RGB image's, then the second sensor's, at the size at which the frame fits the card."""
    cells = cells_of(Letterbox.fit(size_of(frame.rgb), card.input_size).box.size)
    images = [frame.rgb, card.normalise(frame.aux)] if has_aux else [frame.rgb]
    return [cache.path(image, cells) for image in images]


def stacked(
    files: Sequence[Path], rows: Any = slice(None), columns: Any = slice(None)
) -> np.ndarray:
    """Both sensors' channels for those cells, with zeros for an absent second sensor."""
    rgb, *aux = (np.load(file, mmap_mode="r")[rows][:, columns] for file in files)
    return np.concatenate([rgb, *(aux or [np.zeros_like(rgb)])], 2)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(False)
    return torch.cpu._is_avx512_bf16_supported()
