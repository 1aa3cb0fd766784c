"""Whether every supported TensorRT, from 8.6 on, reads a graph as ONNX means it.

The rules follow the oldest parser (onnx-tensorrt, branch 8.6-GA), which takes the least.
"""

from collections.abc import Iterator

import onnx
from onnx import TensorProto

from ..core.errors import many_problems
from ..models.graph import INPUTS, OUTPUTS, attributes, shape_of, tensor_types

OPSET = 17
"""8.6 does not refuse a later one: it skips what it does not know, such as `antialias`."""

# Control flow, random numbers and operators whose output size depends on the data are left out:
# the guard and the CUDA graph both need every run to do the same work.
_OPERATORS = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast
    Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace
    Div Einsum Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gemm
    GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample HardSigmoid
    HardSwish Identity InstanceNormalization IsInf IsNaN LayerNormalization LeakyRelu Less
    LessOrEqual Log LogSoftmax LpNormalization LpPool LRN MatMul Max MaxPool Mean Min Mod Mul Neg
    Not Or Pad Pow PRelu Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round Selu Shape
    Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub
    Sum Tan Tanh Tile TopK Transpose Trilu Unsqueeze Where Xor
"""
_TYPES = (TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)
_CONSTANT_INPUT = {"CumSum": 1, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1, "TopK": 1}


def check_portable(graph: onnx.ModelProto) -> None:
    """Raises a `UserError` that lists every reason why the float graph is not."""
    types = tensor_types(graph)
    constants = {weights.name for weights in graph.graph.initializer}
    problems = list(_interface_problems(graph))
    for node in graph.graph.node:
        found = (*_operator_problems(node, constants), *_type_problems(node, types))
        problems += [f"{node.name or node.output[0]} ({node.op_type}): {why}" for why in found]
    if problems:
        raise many_problems("TensorRT would refuse or misread this network", problems)


def _interface_problems(graph: onnx.ModelProto) -> Iterator[str]:
    for imported in graph.opset_import:
        if imported.domain in ("", "ai.onnx") and imported.version != OPSET:
            yield f"it uses opset {imported.version}, and must use {OPSET}"
    for values, names in ((graph.graph.input, INPUTS), (graph.graph.output, OUTPUTS)):
        if tuple(value.name for value in values) != names:
            yield f"it has {[value.name for value in values]} where {list(names)} belong"
        for value in values:
            if value.type.tensor_type.elem_type != TensorProto.UINT8:
                yield f"{value.name} must be uint8"
            if not shape_of(value) or not all(shape_of(value)):
                yield f"{value.name} must have a fixed size"


def _operator_problems(node: onnx.NodeProto, constants: set[str]) -> Iterator[str]:
    kind, settings = node.op_type, attributes(node)
    if node.domain not in ("", "ai.onnx") or kind not in _OPERATORS.split():
        yield "not every version has this operator, or it cannot be replayed as a CUDA graph"
    if kind.endswith("Pool") and set(settings.get("dilations", ())) - {1}:
        yield "pooling cannot be dilated"
    if kind == "MaxPool" and len(node.output) > 1:
        yield "pooling cannot return indices"
    if settings.get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        yield "a resize cannot crop"
    if settings.get("antialias"):
        yield "a resize cannot be antialiased"
    if kind == "Einsum":
        operands = settings["equation"].decode().replace(" ", "").split("->")[0].split(",")
        if len(operands) > 2 or any(len(set(axes)) < len(axes) for axes in operands):
            yield "an equation can have two operands at most, with no ellipsis or diagonal"
    index = _CONSTANT_INPUT.get(kind, len(node.input))
    if index < len(node.input) and node.input[index] not in ("", *constants):
        yield f"input {index} must be a constant"


def _type_problems(node: onnx.NodeProto, types: dict[str, int]) -> Iterator[str]:
    names = [name for name in (*node.input, *node.output) if name in types]
    used = {types[name] for name in names}
    if TensorProto.UINT8 in used:
        at_edge = all(n in INPUTS + OUTPUTS for n in names if types[n] == TensorProto.UINT8)
        if not (at_edge and node.op_type == "Cast" and TensorProto.FLOAT in used):
            yield "uint8 can only be cast to or from float, at the graph's inputs and outputs"
    for other in used - {*_TYPES, TensorProto.UINT8}:
        yield f"{TensorProto.DataType.Name(other).lower()} tensors are not supported"
