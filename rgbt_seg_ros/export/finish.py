"""From the graph that an exporter wrote to a model file."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import TensorProto

from ..core.errors import UserError
from ..models.card import CARD_KEY, ModelCard
from ..models.graph import OUTPUTS, replace_nodes, set_metadata, tensor_types
from ..models.half import store_large_tensors
from ..models.ranges import store_ranges
from ..models.stored_weights import round_kernels_to_fp16
from ..sensors.geometry import ArrayPair
from .guard import made_up_frame, store_guard
from .portability import check_portable
from .ranges import measure


def finish_model(
    graph: onnx.ModelProto, card: ModelCard, frames: Sequence[ArrayPair]
) -> onnx.ModelProto:
    """A checked copy of `graph` that holds its card, its guard and, given frames, int8 scales."""
    graph = _simplified(graph)
    check_portable(graph)
    round_kernels_to_fp16(graph)
    set_metadata(graph, CARD_KEY, card.to_json())
    calibrate(graph, frames)
    store_guard(graph)
    return graph


def calibrate(graph: onnx.ModelProto, frames: Sequence[ArrayPair]) -> None:
    """Measure on `frames` what fp16 and int8 need to know, and store it in `graph`."""
    peaks, ranges = measure(graph, frames or [made_up_frame(graph)])
    store_large_tensors(graph, peaks)
    if frames and ranges:
        store_ranges(graph, ranges)


def _simplified(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Constants folded and every node named, in standard operators alone."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        try:
            onnxruntime.InferenceSession(
                graph.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors share no narrower base.
            raise UserError(f"The network is not standard ONNX: {error}") from error
        folded = onnx.load(options.optimized_model_filepath)
    standard = [each for each in folded.opset_import if each.domain in ("", "ai.onnx")]
    simplified = onnx.helper.make_model(folded.graph, opset_imports=standard, ir_version=8)
    types, nodes = tensor_types(simplified), []
    for node in folded.graph.node:
        # Folding merges ArgMax's two casts, but TensorRT makes uint8 from float alone.
        source = types.get(node.input[0])
        if node.op_type == "Cast" and node.output[0] in OUTPUTS and source != TensorProto.FLOAT:
            step = f"{node.output[0]}/as_float"
            nodes.append(onnx.helper.make_node("Cast", node.input, [step], to=TensorProto.FLOAT))
            node.input[0] = step
        nodes.append(node)
    for node in nodes:
        node.name = node.output[0]
        # Exporters note the source file of each node, which tells where the model was made.
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    replace_nodes(simplified, nodes)
    return simplified
