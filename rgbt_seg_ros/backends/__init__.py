"""Inference back ends, and the choice among them."""

import logging
from collections.abc import Callable
from importlib.util import find_spec

from ..core.errors import UserError, unknown_name
from ..models.engine_file import is_engine_file
from ..models.model import Model
from .base import Backend
from .onnxruntime import OnnxRuntimeBackend
from .openvino import OpenVinoBackend
from .tensorrt import TensorRtBackend, gpu_present
from .tensorrt.cuda import GpuError

log = logging.getLogger(__name__)

BACKENDS: dict[str, Callable[[Model, str, int | None, int], Backend]] = {
    "tensorrt": TensorRtBackend,
    "openvino": OpenVinoBackend,
    "onnxruntime": OnnxRuntimeBackend,
}
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")


def open_backend(
    model: Model,
    name: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    streams: int = 1,
) -> Backend:
    """A back end that was asked for by name either runs or raises; only `auto` falls back."""
    if name not in ("auto", *BACKENDS):
        raise unknown_name("back end", name, ["auto", *BACKENDS])
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if streams < 1:
        raise UserError(f"streams must be 1 or more, not {streams}.")
    if name == "auto":
        backend, reason = _choose(model, precision, threads, streams)
    else:
        backend, reason = BACKENDS[name](model, precision, threads, streams), "it was asked for"
    log.info("Running on %s in %s: %s.", backend.name, backend.precision, reason)
    if backend.warning:
        log.warning("%s", backend.warning)
    return backend


def _choose(model: Model, precision: str, threads: int | None, streams: int) -> tuple[Backend, str]:
    def on_cpu(precision: str, why: str) -> tuple[Backend, str]:
        if find_spec("openvino"):
            backend = OpenVinoBackend(model, precision, threads, streams)
            return backend, f"{why}, and it is the fastest on a CPU"
        return OnnxRuntimeBackend(model, precision, threads), f"{why}, and no OpenVINO is installed"

    if not gpu_present():
        backend, reason = on_cpu(precision, "there is no NVIDIA GPU")
        if is_engine_file(model.path):
            backend.warning = f"Running on the CPU: no NVIDIA GPU was found for {model.path.name}."
        return backend, reason
    if precision == "bf16":
        return on_cpu(precision, "bf16 is for CPUs")
    try:
        return TensorRtBackend(model, precision), "there is an NVIDIA GPU"
    except GpuError as error:
        # fp16 was meant for the GPU. A CPU only emulates it, slowly.
        precision = "auto" if precision == "fp16" else precision
        backend, reason = on_cpu(precision, "the GPU cannot be used")
        backend.warning = f"Running on the CPU although there is an NVIDIA GPU. {error}"
        return backend, reason
