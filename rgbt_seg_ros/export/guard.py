"""Making the guard: a made-up input, and the float model's answer to it."""

import logging
from collections.abc import Callable, Iterator

import numpy as np
import onnx

from ..demo.scene import street_scene
from ..models.graph import cpu_runner, store_arrays
from ..models.guard import GRID, GUARD_KEY, Guard, common_classes, enlarge, resample
from ..models.precision import with_precision
from ..models.ranges import has_ranges
from ..sensors.geometry import ArrayPair

log = logging.getLogger(__name__)

_CANDIDATES, _ENOUGH_CLASSES = 6, 4
_TOLERANCE_SHARE = 0.7
"""What this machine's int8 may use up. The rest is for engines that round in another order."""


def store_guard(graph: onnx.ModelProto) -> None:
    """Of a few made-up inputs, keep one that draws several classes and that int8 is sound on.

    They lie outside the ranges that real frames gave, so on some a sound engine would fail.
    """
    run = _runner(graph)
    in_int8 = (
        _runner(with_precision(graph, "int8", "cpu without vnni")) if has_ranges(graph) else run
    )
    most, best = (False, False, -1), {}
    for cells in _candidates():
        frame = enlarge(cells, graph)
        labels, confidence = (resample(o, (GRID[0] // 2, GRID[1] // 2)) for o in run(*frame))
        classes = len(common_classes(labels))
        fault = Guard(frame, labels, confidence).fault(in_int8, "int8", _TOLERANCE_SHARE)
        if (worth := (classes > 1, fault is None, classes)) > most:
            most, best = worth, {"cells": cells, "labels": labels, "confidence": confidence}
        if most >= (True, True, _ENOUGH_CLASSES):
            break
    if not most[0]:
        log.warning("The network sees one class in every test picture, which weakens the guard.")
    store_arrays(graph, GUARD_KEY, best)


def made_up_frame(graph: onnx.ModelProto) -> ArrayPair:
    return enlarge(next(_candidates()), graph)


def _runner(graph: onnx.ModelProto) -> Callable[[np.ndarray, np.ndarray], ArrayPair]:
    run = cpu_runner(graph)

    def unbatched(rgb: np.ndarray, aux: np.ndarray) -> ArrayPair:
        labels, confidence = run(rgb, aux)
        return labels[0], confidence[0]

    return unbatched


def _candidates() -> Iterator[np.ndarray]:
    """Cells x RGB and aux. They are stored, so no later library can draw them differently."""
    for seed in range(_CANDIDATES):
        scene = street_scene(seed, size=GRID[::-1])
        yield np.dstack([scene.rgb, scene.aux]) | 7
    # Patchworks, for networks that see nothing in a street.
    for seed in range(_CANDIDATES):
        side = 4 + 3 * seed
        yield resample(np.random.default_rng(seed).integers(1, 256, (side, side, 4), "u1"), GRID)
