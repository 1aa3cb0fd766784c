"""The few frames of a run that its report shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ..core.modalities import MODALITIES, Modality
from ..inference.segmenter import Segmenter
from ..sensors.geometry import resize, size_of
from ..sensors.normalise import normalise

Item = TypeVar("Item")

_PICTURE_SIDE = 480


@dataclass(frozen=True)
class Entry(Generic[Item]):
    score: float
    time_s: float | None
    item: Item


class Shortlist(Generic[Item]):
    """The lowest scores so far. Of frames close in time, which look alike, one stays."""

    def __init__(self, length: int, spacing_s: float) -> None:
        self.entries: list[Entry[Item]] = []
        self._length, self._spacing_s = length, spacing_s

    def offer(self, score: float, time_s: float | None, make: Callable[[], Item]) -> None:
        """`make` is called only if the frame gets a place."""
        apart: list[Entry[Item]] = []
        near: list[Entry[Item]] = []
        for entry in self.entries:
            apart_s = (
                np.inf if time_s is None or entry.time_s is None else abs(entry.time_s - time_s)
            )
            (near if apart_s < self._spacing_s else apart).append(entry)
        place = sum(entry.score <= score for entry in apart)
        if place < self._length and all(score < entry.score for entry in near):
            apart.insert(place, Entry(score, time_s, make()))
            self.entries = apart[: self._length]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Small copies of a frame's images, all of one size."""

    name: str
    rgb: np.ndarray | None
    aux: np.ndarray | None
    truth: np.ndarray | None
    masks: list[np.ndarray | None]


def snapshot(
    name: str,
    rgb: np.ndarray | None,
    aux: np.ndarray | None,
    truth: np.ndarray | None,
    masks: Sequence[np.ndarray | None],
    modality: Modality,
    segmenter: Segmenter | None,
) -> Snapshot:
    """With a `segmenter`, the second sensor is shown registered, as its model saw it."""
    width, height = next(size_of(image) for image in (rgb, *masks, truth) if image is not None)
    scale = min(1, _PICTURE_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))

    def small(image: np.ndarray | None, nearest: bool = False) -> np.ndarray | None:
        return None if image is None else resize(image, size, nearest).copy()

    if aux is not None and segmenter:
        aux = segmenter.register(aux, (width, height))
    elif aux is not None:
        aux = normalise(aux, MODALITIES[modality].normalisation)
    return Snapshot(
        name, small(rgb), small(aux), small(truth, True), [small(m, True) for m in masks]
    )
