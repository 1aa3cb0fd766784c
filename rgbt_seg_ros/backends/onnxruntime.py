"""ONNX Runtime on the CPU: the reference, and the back end that installs everywhere."""

import numpy as np

from ..core.errors import UserError
from ..models.graph import OUTPUTS, graph_inputs
from ..models.model import Model
from ..models.precision import with_precision
from .base import Backend


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"

    def __init__(
        self, model: Model, precision: str = "auto", threads: int | None = None, streams: int = 1
    ) -> None:
        import onnxruntime

        if precision == "bf16":
            raise UserError("ONNX Runtime cannot run bf16. Use fp32, fp16 or int8.")
        self.precision = "fp32" if precision == "auto" else precision
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        # Threads that spin between frames would burn a core each.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without this, int8 sums saturate on a CPU with no VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        graph = with_precision(model.graph(), self.precision).SerializeToString()
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(self, rgb: np.ndarray, aux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, confidence = self._session.run(OUTPUTS, graph_inputs(rgb, aux))
        return labels[0], confidence[0]

    def close(self) -> None:
        self._session = None
