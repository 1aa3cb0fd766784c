"""Calibration: the values that a float graph's tensors take on real frames."""

import json
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import TensorProto, helper

from .graph import Pair, copy_of, cpu_runner, metadata, set_metadata, tensor_types

RANGES_KEY = "rgbt_seg.int8_ranges"

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest value to represent, by tensor name."""


def measure_extremes(graph: onnx.ModelProto, frames: Iterable[Pair]) -> dict[str, np.ndarray]:
    """For each float tensor that a node computes, frames x (minimum, maximum)."""
    types = tensor_types(graph)
    outputs = (name for node in graph.graph.node for name in node.output)
    names = [name for name in outputs if types.get(name) == TensorProto.FLOAT]
    # Reducing inside the graph keeps the memory to that of an ordinary run.
    watched = copy_of(graph)
    del watched.graph.output[:]
    for name in names:
        for reduction in ("ReduceMin", "ReduceMax"):
            result = f"{name}/{reduction}"
            watched.graph.node.append(helper.make_node(reduction, [name], [result], keepdims=0))
            watched.graph.output.append(helper.make_empty_tensor_value_info(result))
    run = cpu_runner(watched)
    extremes = np.array([run(*frame) for frame in frames]).reshape(-1, len(names), 2)
    return {name: extremes[:, index] for index, name in enumerate(names)}


def store_ranges(graph: onnx.ModelProto, extremes: dict[str, np.ndarray]) -> None:
    ranges = {n: [float(f"{v:.4g}") for v in values.mean(0)] for n, values in extremes.items()}
    set_metadata(graph, RANGES_KEY, json.dumps(ranges, separators=(",", ":")))


def stored_ranges(graph: onnx.ModelProto) -> Ranges:
    """Empty for a model that was never calibrated."""
    stored = json.loads(metadata(graph).get(RANGES_KEY, "{}"))
    return {name: (low, high) for name, (low, high) in stored.items()}
