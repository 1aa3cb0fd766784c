"""A model file is float; each back end derives its own precision from it."""

import onnx

from ..errors import unknown_name
from .half import to_fp16
from .quantise import to_int8

PRECISIONS = ("fp32", "fp16", "int8")


def with_precision(
    graph: onnx.ModelProto, precision: str, *, tensorrt: bool = False
) -> onnx.ModelProto:
    """`graph` is left as it was. int8 takes the form that suits CPUs, unless `tensorrt`."""
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if precision == "int8":
        return to_int8(graph, tensorrt)
    return to_fp16(graph) if precision == "fp16" else graph
