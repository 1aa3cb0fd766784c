"""A model file is float; each back end derives its own precision from it."""

from typing import Literal

import onnx

from ..core.errors import unknown_name
from .half import fp32_nodes, to_fp16
from .quantise import to_int8

PRECISIONS = ("fp32", "fp16", "int8")

Target = Literal["cpu", "cpu without vnni", "weakly typed", "strongly typed"]
"""The last two are TensorRT's builders. A weakly typed one picks fp16 by itself."""

_FP16_SCALES_OPSET = 19


def with_precision(
    graph: onnx.ModelProto, precision: str, target: Target = "cpu"
) -> onnx.ModelProto:
    """`graph` is left as it was. int8 takes the form that suits `target`."""
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if precision == "fp32":
        return graph
    if precision == "fp16":
        return to_fp16(graph, fp32_nodes(graph))
    quantised = to_int8(graph, target.endswith("typed"), target == "cpu without vnni")
    if target != "strongly typed":
        return quantised
    # What is not quantised would otherwise run in fp32.
    upgraded = onnx.version_converter.convert_version(quantised, _FP16_SCALES_OPSET)
    return to_fp16(upgraded, fp32_nodes(graph))
