"""A model file holds its kernels as fp16, at half the size. In memory they are fp32 again."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from .graph import copy_of, replace_nodes

_STORED = "/stored_as_fp16"


def with_halved_weights(graph: onnx.ModelProto) -> onnx.ModelProto:
    """For storing. A kernel that fp16 holds exactly becomes fp16 and a Cast."""
    graph, casts = copy_of(graph), []
    for weights in graph.graph.initializer:
        values = numpy_helper.to_array(weights)
        if values.dtype == np.float32 and values.ndim > 1 and (_rounded(values) == values).all():
            name, stored = weights.name, weights.name + _STORED
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored))
            casts.append(
                onnx.helper.make_node("Cast", [stored], [name], stored, to=TensorProto.FLOAT)
            )
    replace_nodes(graph, [*casts, *graph.graph.node])
    return graph


def restore_weights(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Undoes `with_halved_weights`, in place."""
    for weights in graph.graph.initializer:
        if weights.name.endswith(_STORED):
            values = numpy_helper.to_array(weights).astype(np.float32)
            weights.CopyFrom(numpy_helper.from_array(values, weights.name.removesuffix(_STORED)))
    while graph.graph.node and graph.graph.node[0].name.endswith(_STORED):
        del graph.graph.node[0]
    return graph


def round_kernels_to_fp16(graph: onnx.ModelProto) -> None:
    """Those of convolutions, where none of their values is too large for it."""
    kernels = {node.input[1] for node in graph.graph.node if node.op_type == "Conv"}
    for weights in (each for each in graph.graph.initializer if each.name in kernels):
        if np.isfinite(rounded := _rounded(numpy_helper.to_array(weights))).all():
            weights.CopyFrom(numpy_helper.from_array(rounded, weights.name))


@np.errstate(over="ignore")
def _rounded(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float16).astype(np.float32)
