"""The guard: a made-up input and the float model's answer to it, which engines must reproduce."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from ..sensors.geometry import ArrayPair
from .graph import shape_of, stored_arrays

GUARD_KEY = "rgbt_seg.guard"

_TOLERANCES = {"fp32": (0.01, 1.0), "fp16": (0.05, 3.0), "bf16": (0.1, 6.0), "int8": (0.4, 20.0)}
"""The share of labels that may differ, and the largest mean error of confidence out of 255."""
_COARSE = ("bf16", "int8")
"""Their rounding alone moves confidence far near ties, so only its surer half is compared."""
GRID = (120, 160)
"""The input is stored as this many cells, and the outputs are sampled on half as many."""
_LEAST_SAMPLES = 30
"""A class with fewer samples than this could vanish through rounding alone."""


@dataclass(frozen=True)
class Guard:
    frame: ArrayPair
    labels: np.ndarray
    confidence: np.ndarray

    def fault(
        self, run: Callable[[np.ndarray, np.ndarray], ArrayPair], precision: str, share: float = 1
    ) -> str | None:
        """How `run` departs from the reference, or None within that `share` of the tolerance."""
        labels, confidence = (resample(each, self.labels.shape) for each in run(*self.frame))
        # Classes count equally, or "background everywhere" would pass on a mostly empty picture.
        classes = common_classes(self.labels)
        agreement = np.mean([np.mean(labels[self._surer_half(each)] == each) for each in classes])
        floor = np.median(self.confidence) if precision in _COARSE else 0
        error = np.abs(confidence.astype(int) - self.confidence)[self.confidence >= floor].mean()
        most_differing, largest_error = (share * each for each in _TOLERANCES[precision])
        least_agreement = 1 - most_differing
        if agreement < least_agreement:
            return f"{agreement:.1%} of its labels match the reference, under {least_agreement:.0%}"
        if error > largest_error:
            return f"its confidence is off by {error:.1f} of 255 on average, over {largest_error:g}"
        return None

    def _surer_half(self, label: int) -> np.ndarray:
        """Of a class's samples. The others lie near ties, which honest rounding may flip."""
        found = self.labels == label
        return found & (self.confidence >= np.median(self.confidence[found]))


def stored_guard(graph: onnx.ModelProto) -> Guard:
    stored = stored_arrays(graph, GUARD_KEY)
    return Guard(enlarge(stored["cells"], graph), stored["labels"], stored["confidence"])


def enlarge(cells: np.ndarray, graph: onnx.ModelProto) -> ArrayPair:
    pixels = resample(cells, shape_of(graph.graph.input[0])[1:3])
    return np.ascontiguousarray(pixels[..., :3]), np.ascontiguousarray(pixels[..., 3])


def resample(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Nearest neighbour in whole numbers, which every machine computes alike."""
    rows, columns = (np.arange(n) * old // n for n, old in zip(shape, image.shape, strict=False))
    return image[rows][:, columns]


def common_classes(labels: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(labels.ravel()) >= _LEAST_SAMPLES)
