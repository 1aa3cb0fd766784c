"""OpenVINO on the CPU."""

import sys
from typing import Any

import numpy as np

from ..errors import UserError
from ..models.model import INPUTS, OUTPUTS, Model
from ..models.precision import with_precision
from .base import Backend


def import_openvino() -> Any:
    """OpenVINO without its model converter, which sends a usage event as it is imported."""
    if "openvino" not in sys.modules:
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            del sys.modules["openvino.tools.ovc"]
    import openvino

    return openvino


class OpenVinoBackend(Backend):
    name = "openvino"

    def __init__(self, model: Model, precision: str = "auto", threads: int | None = None) -> None:
        core = import_openvino().Core()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision == "auto":
            precision = "bf16" if has_bf16 else "fp32"
        if precision == "fp16" or (precision == "bf16" and not has_bf16):
            raise UserError(f"OpenVINO cannot run {precision} on this CPU. Use fp32 or int8.")
        self.precision = precision
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads or 0,
            # A vehicle's cores are shared; pinned threads could not move off a busy one.
            "ENABLE_CPU_PINNING": False,
        }
        graph = with_precision(model.graph(), "int8" if precision == "int8" else "fp32")
        compiled = core.compile_model(core.read_model(graph.SerializeToString()), "CPU", settings)
        self._request = compiled.create_infer_request()

    def run(self, rgb: np.ndarray, aux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = dict(zip(INPUTS, (rgb[None], aux[None, :, :, None]), strict=True))
        outputs = self._request.infer(inputs, share_outputs=True)
        labels, confidence = (outputs[name][0] for name in OUTPUTS)
        return labels, confidence

    def close(self) -> None:
        self._request = None
