"""The fp16 form of a float graph, with whatever could overflow left in fp32."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .graph import copy_of, metadata, replace_nodes, set_metadata, tensor_types

LARGE_KEY = "rgbt_seg.too_large_for_fp16"

_SAFE_PEAK = float(np.finfo(np.float16).max) / 16
"""Leaves room for scenes far harsher than the ones that were measured."""
_SUMS = (
    *("MatMul", "Einsum", "CumSum", "GlobalAveragePool", "GlobalLpPool", "ReduceMean"),
    *("ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"),
    *("ReduceProd", "Exp", "Pow", "Softmax"),
    *("LayerNormalization", "InstanceNormalization", "LpNormalization"),
)
_BOUNDING = (
    *("Div", "Softmax", "Sigmoid", "Tanh", "GlobalAveragePool", "ReduceMean"),
    *("LayerNormalization", "InstanceNormalization", "LpNormalization"),
)
"""Their results are small again, however large the sums that they take or make."""


def store_large_tensors(graph: onnx.ModelProto, peaks: dict[str, float]) -> None:
    large = [name for name, peak in peaks.items() if peak > _SAFE_PEAK]
    set_metadata(graph, LARGE_KEY, json.dumps(large))


def fp32_nodes(graph: onnx.ModelProto) -> set[str]:
    """The names of the nodes that must not run in fp16.

    They are the sums, what follows a sum until it is scaled down or convolved, every node that
    touches a tensor outside fp16's range, and the nodes that name their own type.
    """
    large = set(json.loads(metadata(graph).get(LARGE_KEY, "[]")))
    unfit = large | {each.name for each in graph.graph.initializer if _beyond_fp16(each)}
    kept: set[str] = set()
    unscaled: set[str] = set()
    for node in graph.graph.node:
        tensors = (*node.input, *node.output)
        follows_sum = node.op_type != "Conv" and not unscaled.isdisjoint(node.input)
        if node.op_type in _SUMS or follows_sum:
            kept.add(node.name)
            if node.op_type not in _BOUNDING:
                unscaled.update(node.output)
        if node.op_type in ("Cast", "ConstantOfShape") or unfit.intersection(tensors):
            kept.add(node.name)
    return kept


def _beyond_fp16(weights: TensorProto) -> bool:
    peak = np.abs(numpy_helper.to_array(weights)).max(initial=0)
    is_float = weights.data_type == TensorProto.FLOAT
    return is_float and bool(peak > _SAFE_PEAK or 0 < peak < np.finfo(np.float16).tiny)


def _with_their_quantisers(graph: onnx.ModelProto, kept: set[str]) -> set[str]:
    """Rounding to int8 is done in the type of the nodes that read its result."""
    kept, read = set(kept), set()
    for node in reversed(graph.graph.node):
        rounds = node.op_type in ("QuantizeLinear", "DequantizeLinear")
        if node.name in kept or (rounds and node.output[0] in read):
            kept.add(node.name)
            read.update(node.input)
    return kept


def to_fp16(graph: onnx.ModelProto, kept: set[str]) -> onnx.ModelProto:
    """All but the nodes named in `kept`.

    Every node gets operands of one type, as strongly typed TensorRT demands.
    """
    kept, types, graph = _with_their_quantisers(graph, kept), tensor_types(graph), copy_of(graph)
    weights = {each.name: each for each in graph.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    converted: dict[str, str] = {}

    def convert(name: str, to: int) -> str:
        if name not in converted:
            converted[name] = new = f"{name}/{TensorProto.DataType.Name(to).lower()}"
            if name in weights:
                halved = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.graph.initializer.append(numpy_helper.from_array(halved, new))
            else:
                nodes.append(helper.make_node("Cast", [name], [new], new, to=to))
        return converted[name]

    floats = {name: kind for name, kind in types.items() if kind == TensorProto.FLOAT}
    for node in graph.graph.node:
        wanted = TensorProto.FLOAT if node.name in kept else TensorProto.FLOAT16
        # A resize's scales are fp32 whatever its data is.
        operands = node.input[:1] if node.op_type == "Resize" else node.input
        for index, name in enumerate(operands):
            if floats.get(name, wanted) != wanted:
                node.input[index] = convert(name, wanted)
        floats.update({name: wanted for name in node.output if name in floats})
        nodes.append(node)
    replace_nodes(graph, nodes)
    return graph
