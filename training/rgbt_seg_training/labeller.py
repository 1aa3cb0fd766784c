"""The teacher's labels for a frame, within whatever the frame's own labels allow."""

import hashlib
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbt_seg_ros.core.class_names import person_among
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.core.labels import NO_LABEL
from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.geometry import resize
from rgbt_seg_ros.sensors.image_files import read_labels, write_image

from .checkpoint import Checkpoint, favour
from .features import STRIDE, FeatureCache, best_device, feature_files, stacked
from .networks.base import network_inputs

_SURE = 0.6
"""Of the probability that the frame's own label leaves. Below it, that label stays as it is."""
_PERSON_FAVOUR = 1.5
"""Added to that logit. A distant person fills part of one patch, and would be worn away."""


class Labeller:
    def __init__(self, teacher: Checkpoint) -> None:
        self.card, self._device = teacher.card, best_device()
        self._cache = FeatureCache(teacher.network.spec.backbone)
        self._network = deepcopy(teacher.network).eval().to(self._device)
        person = person_among(self.card.classes)
        if person is not None and self.card.modality == "thermal":
            favour(self._network, {self.card.classes[person]: _PERSON_FAVOUR})
        weights = (each.cpu().numpy().tobytes() for each in self._network.state_dict().values())
        name = hashlib.blake2b(b"".join(weights), digest_size=8).hexdigest()
        self._folder = self._cache.folder / f"model_labelled-{name}"

    @torch.no_grad()
    def probabilities(self, frame: Frame, rgb: bool = True, aux: bool = True) -> Tensor:
        """Classes x rows x columns, over the whole frame, from the sensors that are true."""
        return self._logits(frame, feature_files(self._cache, frame, self.card, aux), rgb).softmax(
            0
        )

    @torch.no_grad()
    def fill(
        self, frame: Frame, has_aux: bool, codes: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """`codes` cover the frame at any size, and `allowed` gives each one's classes."""
        if codes.max() < allowed.shape[1]:
            return codes
        files = feature_files(self._cache, frame, self.card, has_aux)
        key = hashlib.blake2b(codes.tobytes() + allowed.tobytes(), digest_size=12)
        key.update(repr([file.name for file in files]).encode())
        if (path := self._folder / f"{key.hexdigest()}.png").exists():
            return read_labels(path)
        logits = self._logits(frame, files, True)[None]
        logits = functional.interpolate(logits, codes.shape, mode="bilinear")[0].permute(1, 2, 0)
        table = torch.ones(NO_LABEL + 1, allowed.shape[1], dtype=torch.bool)
        table[: len(allowed)] = torch.from_numpy(allowed)
        given = torch.tensor(codes, device=self._device)
        forbidden = ~table.to(self._device)[given.long()]
        sureness, labels = logits.masked_fill(forbidden, -torch.inf).softmax(2).max(2)
        filled = torch.where(sureness >= _SURE, labels.byte(), given).cpu().numpy()
        with atomic_path(path) as draft:
            write_image(draft, filled)
        return filled

    def _logits(self, frame: Frame, files: list[Path], with_rgb: bool) -> Tensor:
        features = torch.from_numpy(stacked(files)).to(self._device).permute(2, 0, 1)[None]
        rgb, aux = teacher_pixels(frame, self.card, features.shape[:1:-1], len(files) > 1)
        pixels = network_inputs(*(torch.tensor(p[None], device=self._device) for p in (rgb, aux)))
        alive = torch.tensor([[with_rgb, len(files) > 1]], device=self._device)
        return self._network(pixels[0] * with_rgb, pixels[1], features, alive)[0].float()


def best_labels(scores: Tensor, like: np.ndarray) -> np.ndarray:
    scores = functional.interpolate(scores[None], like.shape, mode="bilinear")
    return scores.max(1).indices[0].byte().cpu().numpy()


def teacher_pixels(
    frame: Frame, card: ModelCard, cells: tuple[int, ...], has_aux: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Both images at a whole number of cells."""
    size = cells[0] * STRIDE, cells[1] * STRIDE
    aux = resize(card.normalise(frame.aux), size) if has_aux else np.zeros(size[::-1], np.uint8)
    return resize(frame.rgb, size), aux
