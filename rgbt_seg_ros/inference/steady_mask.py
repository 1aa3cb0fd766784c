"""Keeps sensor noise from flipping a stream's unsure pixels while the view stands still."""

import cv2
import numpy as np

from ..core.class_names import person_among
from ..sensors.geometry import ArrayPair, resize, size_of
from .preprocessor import NetworkInputs

_CELL_PX = 8
_MOVED_GREYS = 8
"""Of a cell's mean, in any channel of either sensor."""
_REACH = np.ones((3, 3), np.uint8)
_SURE = round(0.6 * 255)
_MOST_MOVED = 0.5
"""With more of the cells moved than this, the camera is moving and nothing is held."""


class SteadyMask:
    """One for each stream and model. It has no clock, so a replay gives the same masks.

    A pixel takes its new class at once if that is `person`, if the network is sure of it, or if
    either picture has changed there. Otherwise it keeps the class that it had.
    """

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._person = person_among(classes)
        self._last: ArrayPair | None = None

    def update(
        self, inputs: NetworkInputs, labels: np.ndarray, confidence: np.ndarray
    ) -> ArrayPair:
        """Takes and gives a back end's outputs."""
        cells, last = _cell_means(inputs), self._last
        self._last = cells, labels.copy()
        if last is None or (last[0].shape, last[1].shape) != (cells.shape, labels.shape):
            return labels, confidence
        still = cv2.inRange(cv2.absdiff(cells, last[0]), (0,) * 4, (_MOVED_GREYS,) * 4)
        still = cv2.erode(still, _REACH)
        if cv2.countNonZero(still) < (1 - _MOST_MOVED) * still.size:
            return labels, confidence
        sureness = _stretched(confidence, labels)
        held = (_stretched(still, labels) > 0) & (sureness < _SURE) & (labels != last[1])
        if self._person is not None:
            held &= labels != self._person
        held = held.view(np.uint8)
        # A still cell keeps its first picture, so that a slow change adds up.
        self._last = cv2.copyTo(last[0], still, cells), cv2.copyTo(last[1], held, self._last[1])
        # A held class is at most as likely as the best one, and as all the others together.
        return self._last[1], cv2.copyTo(np.minimum(sureness, ~sureness), held, sureness)


def _cell_means(inputs: NetworkInputs) -> np.ndarray:
    height, width = inputs.aux.shape
    size = max(1, width // _CELL_PX), max(1, height // _CELL_PX)
    return cv2.merge([resize(inputs.rgb, size), resize(inputs.aux, size)])


def _stretched(plane: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, size_of(like), interpolation=cv2.INTER_NEAREST_EXACT)
