"""Calibration: the values that a float graph's tensors take on real frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from .graph import (
    INPUTS,
    Pair,
    copy_of,
    cpu_runner,
    metadata,
    store_arrays,
    stored_arrays,
    tensor_types,
)

_KEY = "rgbt_seg.int8"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    """Past the first layer, the median frame's extremes: a freak frame would coarsen the rest."""
    means: np.ndarray
    """Of each channel."""


def measure(
    graph: onnx.ModelProto, frames: Sequence[Pair]
) -> tuple[dict[str, float], dict[str, Range]]:
    """The largest magnitude of every float tensor, and the range of what each convolution takes."""
    types = tensor_types(graph)
    computed = (name for node in graph.graph.node for name in node.output)
    floats = [name for name in computed if types.get(name) == TensorProto.FLOAT]
    convolved = {node.input[0] for node in graph.graph.node if node.op_type == "Conv"} & set(floats)

    # Reducing inside the graph spares holding every tensor of a run at once.
    wanted = [(name, kind) for name in floats for kind in ("ReduceMin", "ReduceMax")]
    wanted += [(name, "GlobalAveragePool") for name in sorted(convolved)]
    watched = copy_of(graph)
    del watched.graph.output[:]
    for name, kind in wanted:
        watched.graph.node.append(helper.make_node(kind, [name], [f"{name}/{kind}"]))
        watched.graph.output.append(helper.make_empty_tensor_value_info(f"{name}/{kind}"))
    run = cpu_runner(watched)
    black_and_white = [[np.full_like(image, grey) for image in frames[0]] for grey in (0, 255)]
    results = [run(*frame) for frame in (*black_and_white, *frames)]
    seen = {key: np.array([each[index] for each in results]) for index, key in enumerate(wanted)}

    peaks = {n: float(max(-seen[n, "ReduceMin"].min(), seen[n, "ReduceMax"].max())) for n in floats}
    ranges, pixels = {}, _before_any_convolution(graph)
    real = slice(len(black_and_white), None)
    for name in sorted(convolved):
        lows, highs = seen[name, "ReduceMin"], seen[name, "ReduceMax"]
        if name in pixels:
            low, high = lows.min(), highs.max()
        else:
            low, high = np.median(lows[real]), np.median(highs[real])
        means = seen[name, "GlobalAveragePool"][real].mean((0, 1)).ravel()
        ranges[name] = Range(float(low), float(high), means)
    return peaks, ranges


def _before_any_convolution(graph: onnx.ModelProto) -> set[str]:
    """These hold the cameras' pixels, which must never be clipped, whatever the frames showed."""
    found = {"", *INPUTS, *(weights.name for weights in graph.graph.initializer)}
    for node in graph.graph.node:
        if node.op_type != "Conv" and found.issuperset(node.input):
            found.update(node.output)
    return found


def store_ranges(graph: onnx.ModelProto, ranges: dict[str, Range]) -> None:
    arrays = {
        "names": np.array(list(ranges), "S"),
        "limits": np.array([(each.low, each.high) for each in ranges.values()], np.float32),
        "ends": np.cumsum([each.means.size for each in ranges.values()]),
        "means": np.concatenate([each.means for each in ranges.values()]),
    }
    store_arrays(graph, _KEY, arrays)


def has_ranges(graph: onnx.ModelProto) -> bool:
    return _KEY in metadata(graph)


def stored_ranges(graph: onnx.ModelProto) -> dict[str, Range]:
    stored = stored_arrays(graph, _KEY)
    means = np.split(stored["means"], stored["ends"][:-1])
    rows = zip(stored["names"], stored["limits"].tolist(), means, strict=True)
    return {name.decode(): Range(low, high, each) for name, (low, high), each in rows}
