"""Making the guard: a made-up input, and the float model's answer to it."""

import logging
from collections.abc import Iterator

import numpy as np
import onnx

from ..demo.scene import street_scene
from ..models.graph import cpu_runner, store_arrays
from ..models.guard import GRID, GUARD_KEY, common_classes, enlarge, resample

log = logging.getLogger(__name__)

_CANDIDATES, _ENOUGH_CLASSES = 6, 4


def store_guard(graph: onnx.ModelProto) -> None:
    """Of a few made-up inputs, keep the one that draws the most classes from the network."""
    run, most, best = cpu_runner(graph), -1, {}
    for cells in _candidates():
        outputs = run(*enlarge(cells, graph))
        labels, confidence = (resample(o[0], (GRID[0] // 2, GRID[1] // 2)) for o in outputs)
        if (count := len(common_classes(labels))) > most:
            most, best = count, {"cells": cells, "labels": labels, "confidence": confidence}
        if count >= _ENOUGH_CLASSES:
            break
    if most < 2:
        log.warning("The network sees one class in every test picture, which weakens the guard.")
    store_arrays(graph, GUARD_KEY, best)


def _candidates() -> Iterator[np.ndarray]:
    """Cells x RGB and aux. They are stored, so no later library can draw them differently."""
    for seed in range(_CANDIDATES):
        scene = street_scene(seed, size=GRID[::-1])
        yield np.dstack([scene.rgb, scene.aux]) | 7
    # Patchworks, for networks that see nothing in a street.
    for seed in range(_CANDIDATES):
        side = 4 + 3 * seed
        yield resample(np.random.default_rng(seed).integers(1, 256, (side, side, 4), "u1"), GRID)
