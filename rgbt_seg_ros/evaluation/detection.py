"""Masks against boxes: what is found, and what is made up."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ..datasets.boxes import Boxes

_FOUND_SHARE = 1 / 5
_LEAST_HEIGHT, _LEAST_PATCH = 1 / 20, 1 / 3000
"""As shares of the frame's height, and of its area."""
HEIGHTS = {"under a tenth": 0.1, "under a fifth": 0.2, "taller": float("inf")}
"""Of the frame."""


class BoxScores:
    """A box is found if a fifth of it has its class. A patch that touches no such box is false."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, self.frames = classes, 0
        self._boxes: Counter[tuple[int, str]] = Counter()
        self._found: Counter[tuple[int, str]] = Counter()
        self._false: Counter[int] = Counter()
        self._frames: Counter[int] = Counter()

    def add(self, boxes: Boxes, labels: np.ndarray) -> None:
        """`labels` are in the boxes' own ids."""
        self.frames += 1
        for label in boxes.complete:
            marked = (labels == label).view(np.uint8)
            _, patches, facts, _ = cv2.connectedComponentsWithStats(marked)
            is_false = facts[:, cv2.CC_STAT_AREA] >= _LEAST_PATCH * labels.size
            for box in (box for each, box in boxes.items if each == label):
                is_false[box.crop(patches)] = False
                if (height := box.height / len(labels)) >= _LEAST_HEIGHT:
                    key = label, next(name for name, most in HEIGHTS.items() if height < most)
                    self._boxes[key] += 1
                    self._found[key] += bool(box.crop(marked).mean() >= _FOUND_SHARE)
            self._false[label] += int(is_false[1:].sum())
            self._frames[label] += 1

    def figures(self) -> dict[str, Any]:
        """Shares are in percent. `false_per_frame` is for people, or else the first class."""
        names = {label: self.classes[label] for label in sorted(self._frames)}
        false = {name: self._false[label] / self._frames[label] for label, name in names.items()}
        return {
            "frames": self.frames,
            "found": {name: self._share(label, *HEIGHTS) for label, name in names.items()},
            "found_by_height": {
                name: {height: self._share(label, height) for height in HEIGHTS}
                for label, name in names.items()
            },
            "false_per_frame": false.get("person", next(iter(false.values()), None)),
            "false_by_class": false,
        }

    def _share(self, label: int, *heights: str) -> float | None:
        boxes, found = (sum(c[label, h] for h in heights) for c in (self._boxes, self._found))
        return 100 * found / boxes if boxes else None
