"""Inference back ends, and the choice among them."""

import logging
from importlib.util import find_spec

from ..errors import unknown_name
from ..models.model import Model
from .base import Backend
from .onnxruntime import OnnxRuntimeBackend
from .openvino import OpenVinoBackend

BACKENDS = {"openvino": OpenVinoBackend, "onnxruntime": OnnxRuntimeBackend}


def open_backend(
    model: Model, name: str = "auto", precision: str = "auto", threads: int | None = None
) -> Backend:
    if name == "auto":
        name = "openvino" if find_spec("openvino") else "onnxruntime"
    if name not in BACKENDS:
        raise unknown_name("back end", name, ["auto", *BACKENDS])
    backend = BACKENDS[name](model, precision, threads)
    logging.getLogger(__name__).info("Running on %s in %s", backend.name, backend.precision)
    return backend
