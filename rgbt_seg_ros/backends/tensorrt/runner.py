"""The hot path: copy in, infer and copy out, replayed as one CUDA graph."""

import ctypes
import logging
import math
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...models.engine_file import Engine
from ...models.graph import INPUTS, OUTPUTS
from ...sensors.geometry import ArrayPair
from .cuda import Cuda, GpuError
from .library import Library

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Buffer:
    pixels: np.ndarray
    """A view of the pinned memory at `host`."""
    host: int
    device: Any


class Runner:
    """A loaded engine, and all that it holds on the GPU."""

    def __init__(
        self, library: Library, cuda: Cuda, engine: Engine, kernels: bytes | None = None
    ) -> None:
        self._library, self._cuda, self.engine = library, cuda, engine
        self.kernels: bytes | None = None
        """What TensorRT-RTX compiled for this GPU. Given back, they shorten the next start."""
        # TensorRT's objects are freed with their last reference. This list holds the only lasting
        # ones and empties from its end, where the context is.
        self._owned: list[Any] = []
        self._graph = None
        with ExitStack() as held:
            self._gpu = cuda("cuDevicePrimaryCtxRetain", cuda.device)
            held.callback(cuda.release, "cuDevicePrimaryCtxRelease", cuda.device)
            cuda("cuCtxSetCurrent", self._gpu)
            self._load(kernels, held)
            # Runs first on the way out, when another thread may be the caller.
            held.callback(cuda.release, "cuCtxSetCurrent", self._gpu)
            self._free = weakref.finalize(self, held.pop_all().close)

    def run(self, rgb: np.ndarray, aux: np.ndarray) -> ArrayPair:
        if not self._free.alive:
            raise GpuError("This TensorRT engine has been closed.")
        for buffer, image in zip(self._inputs, (rgb, aux), strict=True):
            np.copyto(buffer.pixels, image.reshape(buffer.pixels.shape))
        self._cuda("cuCtxSetCurrent", self._gpu)
        if self._graph is None:
            self._enqueue()
        else:
            self._cuda("cuGraphLaunch", self._graph, self._stream)
        self._cuda("cuStreamSynchronize", self._stream)
        # A caller that still held a view of pinned memory after `close` would crash the process.
        for result, buffer in zip(self._results, self._outputs, strict=True):
            np.copyto(result, buffer.pixels[0])
        return self._results[0], self._results[1]

    def close(self) -> None:
        self._free()

    def _load(self, kernels: bytes | None, held: ExitStack) -> None:
        library, cuda, owned = self._library, self._cuda, self._owned
        # Entered first and so freed last: a context uses this memory for as long as it lives.
        memory = held.enter_context(ExitStack())
        held.callback(owned.clear)
        try:
            owned.append(library.trt.Runtime(library.logger))
        except TypeError as error:  # How the bindings report a constructor that failed.
            raise library.failure("start") from error
        owned.append(owned[-1].deserialize_cuda_engine(self.engine.plan))
        if owned[-1] is None:
            raise library.failure("load the engine")
        shapes = {name: tuple(owned[-1].get_tensor_shape(name)) for name in INPUTS + OUTPUTS}
        compiled = library.create_context(owned, partial(self._on_device, memory), kernels)

        buffers = {name: self._allocate(shape, memory) for name, shape in shapes.items()}
        for name, buffer in buffers.items():
            if not owned[-1].set_tensor_address(name, int(buffer.device)):
                raise library.failure(f"bind {name}")
        self._inputs = [buffers[name] for name in INPUTS]
        self._outputs = [buffers[name] for name in OUTPUTS]
        self._results = [np.empty_like(buffer.pixels[0]) for buffer in self._outputs]

        self._stream = cuda("cuStreamCreate", cuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        held.callback(cuda.release, "cuStreamDestroy", self._stream)
        # The first run does TensorRT's deferred set-up, which cannot be captured.
        try:
            self._enqueue()
        finally:
            cuda("cuStreamSynchronize", self._stream)
        if compiled is not None and (blob := compiled.serialize()) is not None:
            self.kernels = bytes(blob)
        try:
            self._capture(held)
        except GpuError as error:
            log.warning("The engine runs without a CUDA graph, which is slower. %s", error)

    def _on_device(self, held: ExitStack, size: int) -> Any:
        device = self._cuda("cuMemAlloc", size)
        held.callback(self._cuda.release, "cuMemFree", device)
        return device

    def _allocate(self, shape: tuple[int, ...], held: ExitStack) -> _Buffer:
        size = math.prod(shape)
        host = self._cuda("cuMemHostAlloc", size, 0)
        held.callback(self._cuda.release, "cuMemFreeHost", host)
        pixels = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(host))
        pixels.fill(0)
        return _Buffer(pixels.reshape(shape), host, self._on_device(held, size))

    def _enqueue(self) -> None:
        for each in self._inputs:
            self._cuda("cuMemcpyHtoDAsync", each.device, each.host, each.pixels.size, self._stream)
        if not self._owned[-1].execute_async_v3(int(self._stream)):
            raise self._library.failure("run the engine")
        for each in self._outputs:
            self._cuda("cuMemcpyDtoHAsync", each.host, each.device, each.pixels.size, self._stream)

    def _capture(self, held: ExitStack) -> None:
        cuda = self._cuda
        # Thread-local, so that other CUDA code in the process cannot spoil the capture.
        mode = cuda.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        cuda("cuStreamBeginCapture", self._stream, mode)
        try:
            self._enqueue()
        finally:
            # Ending even a spoilt capture returns the stream to ordinary work.
            captured = cuda("cuStreamEndCapture", self._stream)
            held.callback(cuda.release, "cuGraphDestroy", captured)
        self._graph = cuda("cuGraphInstantiate", captured, 0)
        held.callback(cuda.release, "cuGraphExecDestroy", self._graph)
