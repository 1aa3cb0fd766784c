"""The guard: a made-up input and the float model's answer to it, which engines must reproduce."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from .graph import Pair, cpu_runner, shape_of, store_arrays, stored_arrays

log = logging.getLogger(__name__)

GUARD_KEY = "rgbt_seg.guard"

_TOLERANCES = {"fp32": (0.99, 1.0), "fp16": (0.95, 3.0), "bf16": (0.9, 6.0), "int8": (0.6, 20.0)}
"""The least agreement of labels, and the largest mean error of confidence out of 255."""
_COARSE = ("bf16", "int8")
"""Their rounding alone moves confidence far near ties, so only its surer half is compared."""
_GRID = (120, 160)
"""The input is stored as this many cells, and the outputs are sampled on half as many."""
_CANDIDATES, _ENOUGH_CLASSES = 6, 4
_LEAST_SAMPLES = 30
"""A class with fewer samples than this could vanish through rounding alone."""


@dataclass(frozen=True)
class Guard:
    frame: Pair
    labels: np.ndarray
    confidence: np.ndarray

    def fault(self, run: Callable[[np.ndarray, np.ndarray], Pair], precision: str) -> str | None:
        """How a back end's `run` departs from the reference, or None if it is within tolerance."""
        labels, confidence = (_resample(each, self.labels.shape) for each in run(*self.frame))
        # Classes count equally, or "background everywhere" would pass on a mostly empty picture.
        classes = _classes(self.labels)
        agreement = np.mean([np.mean(labels[self._surer_half(each)] == each) for each in classes])
        floor = np.median(self.confidence) if precision in _COARSE else 0
        error = np.abs(confidence.astype(int) - self.confidence)[self.confidence >= floor].mean()
        least_agreement, largest_error = _TOLERANCES[precision]
        if agreement < least_agreement:
            return f"{agreement:.1%} of its labels match the reference, under {least_agreement:.0%}"
        if error > largest_error:
            return f"its confidence is off by {error:.1f} of 255 on average, over {largest_error:g}"
        return None

    def _surer_half(self, label: int) -> np.ndarray:
        """Of a class's samples. The others lie near ties, which honest rounding may flip."""
        found = self.labels == label
        return found & (self.confidence >= np.median(self.confidence[found]))


def store_guard(graph: onnx.ModelProto) -> None:
    """Of a few made-up inputs, keep the one that draws the most classes from the network."""
    run, most, best = cpu_runner(graph), -1, {}
    for cells in _candidates():
        outputs = run(*_enlarge(cells, graph))
        labels, confidence = (_resample(o[0], (_GRID[0] // 2, _GRID[1] // 2)) for o in outputs)
        if (count := len(_classes(labels))) > most:
            most, best = count, {"cells": cells, "labels": labels, "confidence": confidence}
        if count >= _ENOUGH_CLASSES:
            break
    if most < 2:
        log.warning("The network sees one class in every test picture, which weakens the guard.")
    store_arrays(graph, GUARD_KEY, best)


def stored_guard(graph: onnx.ModelProto) -> Guard:
    stored = stored_arrays(graph, GUARD_KEY)
    return Guard(_enlarge(stored["cells"], graph), stored["labels"], stored["confidence"])


def _candidates() -> Iterator[np.ndarray]:
    """Cells x RGB and aux. They are stored, so no later library can draw them differently."""
    from ..demo.scene import street_scene

    for seed in range(_CANDIDATES):
        scene = street_scene(seed, size=_GRID[::-1])
        yield np.dstack([scene.rgb, scene.aux]) | 7
    # Patchworks, for networks that see nothing in a street.
    for seed in range(_CANDIDATES):
        side = 4 + 3 * seed
        yield _resample(np.random.default_rng(seed).integers(1, 256, (side, side, 4), "u1"), _GRID)


def _enlarge(cells: np.ndarray, graph: onnx.ModelProto) -> Pair:
    pixels = _resample(cells, shape_of(graph.graph.input[0])[1:3])
    return np.ascontiguousarray(pixels[..., :3]), np.ascontiguousarray(pixels[..., 3])


def _resample(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Nearest neighbour in whole numbers, which every machine computes alike."""
    rows, columns = (np.arange(n) * old // n for n, old in zip(shape, image.shape, strict=False))
    return image[rows][:, columns]


def _classes(labels: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(labels.ravel()) >= _LEAST_SAMPLES)
