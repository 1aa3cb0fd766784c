"""Real-time RGB-thermal and RGB-depth semantic segmentation."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this once, as it loads, and otherwise uploads usage events.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from .core.errors import BackendError, UserError
    from .inference.segmentation import Segmentation
    from .inference.segmenter import Segmenter

__all__ = ["BackendError", "Segmentation", "Segmenter", "UserError"]

_HOMES = {
    "BackendError": "core.errors",
    "Segmentation": "inference.segmentation",
    "Segmenter": "inference.segmenter",
    "UserError": "core.errors",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rgbt-seg --help` does not wait for numpy and OpenCV.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
