"""TensorRT on an NVIDIA GPU. Nothing of NVIDIA's is imported until it is needed."""

from .backend import TensorRtBackend
from .cuda import gpu_present

__all__ = ["TensorRtBackend", "gpu_present"]
