"""Calibration: the values that a float graph's tensors take on real frames."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..models.graph import (
    attributes,
    copy_of,
    cpu_runner,
    tensor_types,
)
from ..models.ranges import Range
from ..sensors.geometry import ArrayPair


def measure(
    graph: onnx.ModelProto, frames: Sequence[ArrayPair]
) -> tuple[dict[str, float], dict[str, Range]]:
    """The largest magnitude of every float tensor, and the range of those that int8 rounds."""
    types = tensor_types(graph)
    computed = (name for node in graph.graph.node for name in node.output)
    floats = [name for name in computed if types.get(name) == TensorProto.FLOAT]
    depth = _convolutions_before(graph)
    convolved = _worth_quantising(graph, depth)

    # Reducing inside the graph spares holding every tensor of a run at once.
    wanted = [(name, kind) for name in floats for kind in ("ReduceMin", "ReduceMax")]
    wanted += [(name, "GlobalAveragePool") for name in convolved]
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
    ranges, real = {}, slice(len(black_and_white), None)
    for name in convolved:
        lows, highs = seen[name, "ReduceMin"], seen[name, "ReduceMax"]
        if depth[name] == 0:
            # The cameras' own pixels are never clipped, whatever the frames showed.
            low, high = lows.min(), highs.max()
        else:
            low, high = np.median(lows[real]), np.median(highs[real])
        means = seen[name, "GlobalAveragePool"][real].mean((0, 1)).ravel()
        ranges[name] = Range(float(low), float(high), means)
    return peaks, ranges


def _convolutions_before(graph: onnx.ModelProto) -> dict[str, int]:
    """For each computed tensor, how many lie on its longest path from the cameras."""
    depth: dict[str, int] = {}
    for node in graph.graph.node:
        before = max(depth.get(name, 0) for name in node.input)
        depth.update(dict.fromkeys(node.output, before + (node.op_type == "Conv")))
    return depth


def _worth_quantising(graph: onnx.ModelProto, depth: dict[str, int]) -> list[str]:
    """What convolutions take, except where a depthwise one takes the first layer's output.

    There, as in MobileNetV3, a few loud channels leave the rest almost no levels.
    """
    convolutions = [n for n in graph.graph.node if n.op_type == "Conv" and n.input[0] in depth]
    depthwise = {n.input[0] for n in convolutions if attributes(n).get("group", 1) > 1}
    fragile = {name for name in depthwise if depth[name] == 1}
    return sorted({node.input[0] for node in convolutions} - fragile)
