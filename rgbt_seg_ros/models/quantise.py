"""The int8 forms of a float graph: quantise and dequantise nodes around its convolutions."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import UserError
from .graph import copy_of, replace_nodes
from .ranges import stored_ranges


def to_int8(graph: onnx.ModelProto, symmetric: bool) -> onnx.ModelProto:
    """TensorRT takes only `symmetric` signed activations. CPUs are best at unsigned ones."""
    ranges = stored_ranges(graph)
    if not ranges:
        raise UserError(
            "This model has no int8 scales. Pass --data to `rgbt-seg export` or "
            "`rgbt-seg build-engine` to measure them, or choose another precision."
        )
    graph = copy_of(graph)
    weights = {each.name: each for each in graph.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    done: set[str] = set()

    def constant(name: str, value: np.ndarray) -> str:
        graph.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def quantised(name: str) -> str:
        result = f"{name}/dequantised"
        if name not in done:
            done.add(name)
            if name in weights:
                scale, zero = _weight_steps(numpy_helper.to_array(weights[name]))
            else:
                scale, zero = _activation_steps(*ranges[name], symmetric)
            steps = [constant(f"{name}/scale", scale), constant(f"{name}/zero", zero)]
            small = f"{name}/quantised"
            nodes.append(helper.make_node("QuantizeLinear", [name, *steps], [small], small, axis=0))
            nodes.append(
                helper.make_node("DequantizeLinear", [small, *steps], [result], result, axis=0)
            )
        return result

    for node in graph.graph.node:
        if node.op_type == "Conv" and node.input[0] in ranges and node.input[1] in weights:
            node.input[0], node.input[1] = quantised(node.input[0]), quantised(node.input[1])
        nodes.append(node)
    replace_nodes(graph, nodes)
    return graph


def _weight_steps(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    peaks = np.abs(weights).reshape(len(weights), -1).max(1)
    return np.maximum(peaks / 127, 1e-12).astype(np.float32), np.zeros(len(weights), np.int8)


def _activation_steps(low: float, high: float, symmetric: bool) -> tuple[np.ndarray, np.ndarray]:
    low, high = min(low, 0), max(high, 1e-12)
    if symmetric:
        return np.array(max(-low, high) / 127, np.float32), np.array(0, np.int8)
    scale = (high - low) / 255
    return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)
