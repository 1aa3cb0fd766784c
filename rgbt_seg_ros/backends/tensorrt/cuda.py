"""The CUDA driver, with every status checked."""

import ctypes
import logging
from importlib import import_module
from pathlib import Path
from typing import Any

from ...core.errors import UserError

log = logging.getLogger(__name__)

_NO_GPU_STATUSES = (34, 100)
"""CUDA_ERROR_STUB_LIBRARY, and CUDA_ERROR_NO_DEVICE, which an empty CUDA_VISIBLE_DEVICES gives."""


class GpuError(UserError):
    """CUDA or TensorRT is missing, or has failed."""


def gpu_present() -> bool:
    """Whether there is an NVIDIA GPU, usable or not. Needs none of NVIDIA's Python packages."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) not in _NO_GPU_STATUSES
    except OSError:
        # A container can be given the device without the driver's libraries.
        return any(Path("/dev").glob("nvidia[0-9]*"))


class Cuda:
    """The first visible GPU. Calling this runs a driver function and returns its result."""

    def __init__(self) -> None:
        if not gpu_present():
            raise GpuError("TensorRT cannot run: there is no GPU; use backend:=auto.")
        try:
            self.driver = import_module("cuda.bindings.driver")
        except ImportError as error:
            raise GpuError(
                f"Cannot import cuda-bindings ({error}). Install it with pip: "
                "'cuda-bindings==12.*' for CUDA 12 and JetPack 6, or 'cuda-bindings==13.*'."
            ) from error
        try:
            self("cuInit", 0)
        except RuntimeError as error:
            raise GpuError(f"No NVIDIA driver was found: {error}") from error
        self.device = self("cuDeviceGet", 0)

    def __call__(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self.driver, function)(*arguments)
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise GpuError(f"CUDA's {function} failed with {status.name}.")
        return results[0] if results else None

    def release(self, function: str, handle: Any) -> None:
        """A call that cleans up. After a GPU fault these all fail, and must not hide its cause."""
        try:
            self(function, handle)
        except GpuError as error:
            log.warning("%s", error)

    def gpu_name(self) -> str:
        """Jetson Orin modules share one name, and differ in their number of multiprocessors."""
        name = self("cuDeviceGetName", 256, self.device).split(b"\0")[0].decode()
        kinds = self.driver.CUdevice_attribute
        major, minor, multiprocessors = (
            self("cuDeviceGetAttribute", kind, self.device)
            for kind in (
                kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                kinds.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        return f"{name} (compute capability {major}.{minor}, {multiprocessors} SMs)"
