"""The int8 forms of a float graph: quantise and dequantise nodes around its convolutions."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..core.errors import UserError
from .graph import copy_of, replace_nodes
from .ranges import Range, has_ranges, stored_ranges

KERNEL_STEPS, ACTIVATION_STEPS = 127, 255
"""On each side of zero; over the whole range."""
_FINEST_FP16_STEP = 2.0**-16
"""Below this, fp16 holds a scale too coarsely, and then as zero."""

Steps = tuple[np.ndarray, np.ndarray]
"""The scale and the zero point."""


def to_int8(graph: onnx.ModelProto, tensorrt: bool, seven_bits: bool = False) -> onnx.ModelProto:
    """TensorRT takes signed, symmetric activations alone. CPUs use all 256 unsigned levels.

    With no VNNI, a CPU adds two products in 16 bits, which needs kernels of `seven_bits`.
    """
    if not has_ranges(graph):
        raise UserError(
            "This model has no int8 scales. Pass --data to `rgbt-seg export` or "
            "`rgbt-seg build-engine` to measure them, or choose another precision."
        )
    ranges, graph = stored_ranges(graph), copy_of(graph)
    weights = {each.name: numpy_helper.to_array(each) for each in graph.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    rounded: dict[str, str] = {}

    def constant(name: str, value: np.ndarray) -> str:
        graph.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def through_int8(name: str, steps: Steps) -> str:
        settings = constant(f"{name}/scale", steps[0]), constant(f"{name}/zero", steps[1])
        small, result = f"{name}/quantised", f"{name}/dequantised"
        nodes.append(helper.make_node("QuantizeLinear", [name, *settings], [small], small, axis=0))
        nodes.append(
            helper.make_node("DequantizeLinear", [small, *settings], [result], result, axis=0)
        )
        return result

    for node in graph.graph.node:
        source = node.input[0]
        if node.op_type == "Conv" and source in rounded and weights.keys() >= set(node.input[1:]):
            kernel, *bias = (weights[name] for name in node.input[1:])
            halved = seven_bits and kernel.shape[1] > 1
            finest = _FINEST_FP16_STEP if tensorrt else 1e-9
            levels, scales = _round_kernel(kernel, finest, KERNEL_STEPS >> halved)
            coarse = levels * scales
            # Rounding shifts each output's mean by a known amount, which the bias takes back.
            shift = _mean_response(kernel - coarse, ranges[source].means)
            steps = scales.ravel(), np.zeros(len(kernel), np.int8)
            node.input[:] = [
                rounded[source],
                through_int8(constant(f"{node.name}/kernel", coarse), steps),
                constant(f"{node.name}/bias", shift + sum(bias)),
            ]
        elif node.op_type == "Add":
            # A residual that read the float tensor would keep it in memory beside the int8 one.
            node.input[:] = [rounded.get(name, name) for name in node.input]
        nodes.append(node)
        for name in node.output:
            if name in ranges:
                rounded[name] = through_int8(name, _activation_steps(ranges[name], tensorrt))
    replace_nodes(graph, nodes)
    return graph


def _activation_steps(seen: Range, symmetric: bool) -> Steps:
    low, high = min(seen.low, 0), max(seen.high, 1e-6)
    if symmetric:
        step = max(-low / 127, high / 127, _FINEST_FP16_STEP)
        return np.array(step, np.float32), np.array(0, np.int8)
    scale = (high - low) / ACTIVATION_STEPS
    return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)


def _round_kernel(
    kernel: np.ndarray, finest_step: float, steps: int = KERNEL_STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """Whole levels, and a scale for each output channel.

    Neighbouring pixels are alike, so errors within one filter add up. The closest calls are
    rounded the other way until they cancel.
    """
    peaks = np.abs(kernel).max(tuple(range(1, kernel.ndim)), keepdims=True)
    scales = np.maximum(peaks / steps, np.float32(finest_step))
    exact = (kernel / scales).reshape(*kernel.shape[:2], -1)
    levels = exact.round()
    excess = (exact - levels).sum(2, keepdims=True).round()
    closeness = ((levels - exact) * np.sign(excess)).argsort(2, "stable").argsort(2)
    levels += np.sign(excess) * (closeness < np.abs(excess))
    return levels.clip(-steps, steps).reshape(kernel.shape), scales


def _mean_response(kernel: np.ndarray, means: np.ndarray) -> np.ndarray:
    """What a kernel, grouped or not, makes of an image whose channels hold `means`."""
    outputs, inputs = kernel.shape[:2]
    groups = means.reshape(-1, 1, inputs)
    filters = kernel.reshape(len(groups), outputs // len(groups), inputs, -1)
    return (filters.sum(3) * groups).sum(2).ravel()
