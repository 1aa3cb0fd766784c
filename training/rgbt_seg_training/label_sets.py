"""Labels as sets: each pixel's code says which of the model's classes it may be.

Codes under the number of classes are those classes. Higher ones are sets, and 255 allows any.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from rgbt_seg_ros.core.errors import UserError, unknown_name
from rgbt_seg_ros.core.labels import NO_LABEL, has_background
from rgbt_seg_ros.datasets import Dataset, Frame
from rgbt_seg_ros.datasets.boxes import box_folders
from rgbt_seg_ros.datasets.classes import class_sets
from rgbt_seg_ros.sensors.geometry import Box

_CORE = (0.35, 0.6)
"""The share of a box's width and height, about its centre, that is taken to be the object."""
_SMALL_CORE, _SMALL_HEIGHT = (0.6, 0.85), 0.125
"""A box under this share of the frame high is too small for the teacher to outline."""


def named_classes(datasets: Sequence[Dataset]) -> tuple[str, ...]:
    """Every class that the datasets stand for, in their order. Boxes alone get a background."""
    names = [
        name
        for number, dataset in enumerate(datasets)
        for own in dataset.classes[number and has_background(dataset.classes) :]
        for name in dataset.stands_for.get(own, (own,))
    ]
    background = ["unlabeled"] if datasets[0].annotation == "boxes" else []
    return tuple(dict.fromkeys(background + names))


class LabelSets:
    def __init__(self, classes: tuple[str, ...], datasets: Sequence[Dataset]) -> None:
        self.classes, self._everything = classes, frozenset(range(len(classes)))
        self._codes = {frozenset([label]): label for label in range(len(classes))}
        self._sets: dict[Path, list[frozenset[int]]] = {}
        for dataset in datasets:
            _check_names(dataset, classes)
            sets = self._sets[dataset.root] = class_sets(
                dataset.classes, dataset.stands_for, classes
            )
            marked = box_folders(dataset.classes).values() if dataset.annotation == "boxes" else ()
            for allowed in (*sets, *(self._outside(sets, complete) for complete in marked)):
                if allowed and allowed != self._everything:
                    self._codes.setdefault(allowed, len(self._codes))
        if len(self._codes) > NO_LABEL:
            raise UserError(f"The datasets have over {NO_LABEL} classes and sets of classes.")

    def allowed(self) -> np.ndarray:
        """Codes x classes."""
        return np.array([[label in each for label in self._everything] for each in self._codes])

    def encode(self, dataset: Dataset, frame: Frame) -> np.ndarray:
        sets = self._sets[dataset.root]
        table = np.full(256, NO_LABEL, np.uint8)
        table[: len(sets)] = [self._codes.get(allowed, NO_LABEL) for allowed in sets]
        if frame.boxes is None:
            return cv2.LUT(frame.labels, table)
        outside = self._codes.get(self._outside(sets, frame.boxes.complete), NO_LABEL)
        codes = np.full_like(frame.labels, outside)
        for _, box in frame.boxes.items:
            box.crop(codes)[:] = NO_LABEL
        # A box's core may hide behind a smaller one of another class.
        for label, box in sorted(frame.boxes.items, key=lambda item: -np.prod(item[1].size)):
            inside = box.crop(codes)
            inside[inside != table[label]] = NO_LABEL
            shares = _SMALL_CORE if box.height < _SMALL_HEIGHT * len(codes) else _CORE
            width, height = (
                max(1, round(s * side)) for s, side in zip(shares, box.size, strict=True)
            )
            core = Box((box.width - width) // 2, (box.height - height) // 2, width, height)
            core.crop(inside)[:] = table[label]
        return codes

    def _outside(self, sets: list[frozenset[int]], complete: Sequence[int]) -> frozenset[int]:
        return self._everything.difference(*(sets[label] for label in complete))


def _check_names(dataset: Dataset, classes: tuple[str, ...]) -> None:
    for own in dataset.classes[has_background(dataset.classes) :]:
        for name in dataset.stands_for.get(own, (own,)):
            if not class_sets(("", name), {}, classes)[1]:
                error = unknown_name("class", name, classes)
                raise UserError(f"{dataset.root}: {error} Or map it under `stands_for`.")
