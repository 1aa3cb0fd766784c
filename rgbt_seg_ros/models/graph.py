"""Reading, annotating and running ONNX graphs: what the conversions and checks share."""

import base64
import io
import zlib
from collections.abc import Callable, Sequence
from typing import Any
from zipfile import BadZipFile

import numpy as np
import onnx

from ..core.errors import UserError

INPUTS = ("rgb", "aux")
"""uint8, 1 x H x W x 3 and 1 x H x W x 1. `aux` is the normalised thermal or depth plane."""
OUTPUTS = ("labels", "confidence")
"""uint8, 1 x h x w. They cover the whole input, at its resolution or a coarser one."""


def graph_inputs(rgb: np.ndarray, aux: np.ndarray) -> dict[str, np.ndarray]:
    """Views of HxWx3 and HxW pixels, shaped and named as the graph takes them."""
    return dict(zip(INPUTS, (rgb[None], aux[None, :, :, None]), strict=True))


def metadata(graph: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in graph.metadata_props}


def set_metadata(graph: onnx.ModelProto, key: str, value: str) -> None:
    onnx.helper.set_model_props(graph, {**metadata(graph), key: value})


def store_arrays(graph: onnx.ModelProto, key: str, arrays: dict[str, Any]) -> None:
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    set_metadata(graph, key, base64.b64encode(packed.getvalue()).decode())


def stored_arrays(graph: onnx.ModelProto, key: str) -> dict[str, np.ndarray]:
    try:
        return dict(np.load(io.BytesIO(base64.b64decode(metadata(graph)[key]))))
    except (KeyError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise UserError(
            f"The model's {key} entry is missing or damaged. "
            "Make the file again with `rgbt-seg export`."
        ) from error


def copy_of(graph: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(graph)
    return copy


def shape_of(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """An axis with no fixed length counts as 0."""
    return tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)


def tensor_types(graph: onnx.ModelProto) -> dict[str, int]:
    """The element type of every tensor, by name."""
    body = onnx.shape_inference.infer_shapes(graph).graph
    values = (*body.input, *body.value_info, *body.output)
    return {
        **{value.name: value.type.tensor_type.elem_type for value in values},
        **{weights.name: weights.data_type for weights in body.initializer},
    }


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def replace_nodes(graph: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Make these the graph's nodes, and drop the weights and types that no longer apply."""
    body, used = graph.graph, {name for node in nodes for name in node.input}
    kept = [weights for weights in body.initializer if weights.name in used]
    rebuilt = onnx.helper.make_graph(nodes, body.name, body.input, body.output, kept)
    body.CopyFrom(rebuilt)


def cpu_runner(graph: onnx.ModelProto) -> Callable[[np.ndarray, np.ndarray], list[np.ndarray]]:
    """A function from `rgb` and `aux` to all of the graph's outputs, on ONNX Runtime."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Its own int8 kernels saturate on a CPU with no VNNI. In floats, int8's rounding is exact.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda rgb, aux: session.run(None, graph_inputs(rgb, aux))
