"""OpenVINO on the CPU."""

import os
import sys
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError
from ..models.card import INT8_LOSS, INT8_LOSS_WITHOUT_VNNI
from ..models.graph import OUTPUTS, graph_inputs
from ..models.guard import stored_guard
from ..models.model import Model
from ..models.precision import Target, with_precision
from .base import Backend, CompileError, first_that_compiles

MOST_INT8_LOSS = 0.5
INT8_LOSSES: dict[Target, str] = {"cpu": INT8_LOSS, "cpu without vnni": INT8_LOSS_WITHOUT_VNNI}


def import_openvino() -> Any:
    """Its model converter sends a usage event as it loads, so that waits until someone calls it."""
    if "openvino" not in sys.modules:
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            del sys.modules["openvino.tools.ovc"]
        openvino.convert_model = _convert_model
    import openvino

    return openvino


def _convert_model(*arguments: Any, **options: Any) -> Any:
    return import_module("openvino.tools.ovc").convert_model(*arguments, **options)


@cache
def shared_core() -> Any:
    """Each core swaps in a signal stack of its own, and swaps the one before back as it goes.

    Two that went in the order that they came would leave a freed stack, and a signal would crash.
    """
    return import_openvino().Core()


def cpu_target() -> Target:
    flags = Path("/proc/cpuinfo")
    return "cpu" if flags.exists() and b"vnni" in flags.read_bytes() else "cpu without vnni"


class _Requests(threading.local):
    def __init__(self, compiled: Any) -> None:
        self.own = compiled.create_infer_request()


class OpenVinoBackend(Backend):
    name = "openvino"
    _requests: Any

    def __init__(
        self, model: Model, precision: str = "auto", threads: int | None = None, streams: int = 1
    ) -> None:
        """`auto` is the fastest precision that reproduces the model's reference outputs."""
        core, graph = shared_core(), model.graph()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision == "fp16" or (precision == "bf16" and not has_bf16):
            raise UserError(f"OpenVINO cannot run {precision} on this CPU. Use fp32 or int8.")
        target = cpu_target()
        int8_loss = model.card.scores.get(INT8_LOSSES[target], float("inf"))
        offered = {"int8": int8_loss <= MOST_INT8_LOSS, "bf16": has_bf16}
        candidates = [name for name, usable in offered.items() if usable] + ["fp32"]
        if precision != "auto":
            candidates = [precision]

        # Threads that share one frame wait for each other, so whole frames are shared out.
        self.concurrency, cores = streams, threads or len(os.sched_getaffinity(0))

        def compile_in(candidate: str) -> None:
            settings = {
                "PERFORMANCE_HINT": "LATENCY",
                "INFERENCE_PRECISION_HINT": "bf16" if has_bf16 and candidate != "fp32" else "f32",
                "INFERENCE_NUM_THREADS": threads or 0,
                "NUM_STREAMS": str(min(streams, cores)),
                # A vehicle's cores are shared; pinned threads could not move off a busy one.
                "ENABLE_CPU_PINNING": False,
            }
            derived = with_precision(graph, "int8" if candidate == "int8" else "fp32", target)
            try:
                source = core.read_model(derived.SerializeToString())
                self._requests = _Requests(core.compile_model(source, "CPU", settings))
            except RuntimeError as error:
                raise CompileError(f"OpenVINO cannot compile {candidate}: {error}") from error
            self.precision = candidate
            if candidate != candidates[-1] and (
                fault := stored_guard(graph).fault(self.run, candidate)
            ):
                raise CompileError(f"This model will not run in {candidate}: {fault}.")

        first_that_compiles(candidates, compile_in)

    def run(self, rgb: np.ndarray, aux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        request, inputs = self._requests.own, graph_inputs(rgb, aux)
        if self.concurrency == 1:
            request.infer(inputs, share_inputs=True, share_outputs=True)
        else:  # `infer` ties each thread to one stream, although another may be free.
            request.start_async(inputs, share_inputs=True)
            request.wait()
        labels, confidence = (request.get_tensor(name).data[0] for name in OUTPUTS)
        return labels, confidence

    def close(self) -> None:
        self._requests = None
