"""The installed TensorRT. Every difference between its versions is in this file."""

import logging
from collections import deque
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from .cuda import GpuError

log = logging.getLogger(__name__)

_OLDEST, _STRONGLY_TYPED_FROM = (8, 6), (10, 12)
_WEAK_FLAGS = {"fp32": (), "fp16": ("FP16",), "int8": ("FP16", "INT8")}
_ARITHMETIC = (
    *("CONVOLUTION", "MATRIX_MULTIPLY", "EINSUM", "REDUCE", "POOLING", "SOFTMAX"),
    *("NORMALIZATION", "ELEMENTWISE", "UNARY", "SCALE", "ACTIVATION", "SHUFFLE", "RESIZE"),
)


class Library:
    def __init__(self, trt: Any) -> None:
        self.trt = trt
        self.name = f"{trt.__name__} {trt.__version__}"
        self._rtx = trt.__name__ == "tensorrt_rtx"
        version = tuple(int(part) for part in trt.__version__.split(".")[:2])
        if not self._rtx and version < _OLDEST:
            raise GpuError(f"{self.name} is too old: TensorRT 8.6 or later is needed.")
        self.strongly_typed = self._rtx or version >= _STRONGLY_TYPED_FROM
        self._errors: deque[str] = deque(maxlen=3)
        self.logger = _logger(trt, self._errors.append)

    def failure(self, action: str) -> GpuError:
        """TensorRT signals failure with None or False, and gives the cause to its logger."""
        cause = " ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        return GpuError(f"{self.name} could not {action}: {cause.rstrip('.')}.")

    def create_network(self, builder: Any) -> Any:
        # The bit behind each name differs between versions.
        name = "STRONGLY_TYPED" if self.strongly_typed else "EXPLICIT_BATCH"
        return builder.create_network(
            1 << int(getattr(self.trt.NetworkDefinitionCreationFlag, name))
        )

    def configure(
        self, config: Any, network: Any, precision: str, fp32_layers: set[str], has_gpu: bool
    ) -> None:
        trt = self.trt
        if precision == "fp32":
            config.clear_flag(trt.BuilderFlag.TF32)
        if self._rtx:
            # Without this it may allocate while it runs, which a CUDA graph cannot capture.
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
            if has_gpu:
                config.num_compute_capabilities = 1
                if not config.set_compute_capability(trt.ComputeCapability.CURRENT, 0):
                    raise self.failure("target this GPU")
        if self.strongly_typed or precision == "fp32":
            return
        # A weakly typed builder ignores the graph's types, and picks fp16 wherever it is faster.
        for flag in (*_WEAK_FLAGS[precision], "PREFER_PRECISION_CONSTRAINTS"):
            config.set_flag(getattr(trt.BuilderFlag, flag))
        for layer in map(network.get_layer, range(network.num_layers)):
            pinned = layer.name in fp32_layers and layer.type.name in _ARITHMETIC
            if pinned and layer.get_output(0).dtype == trt.float32:
                layer.precision = trt.float32
                layer.set_output_type(0, trt.float32)

    def create_context(
        self, owned: list[Any], allocate: Callable[[int], Any], kernels: bytes | None
    ) -> Any:
        """Appends a context for the engine `owned[-1]`, after all that must outlive the context.

        TensorRT-RTX compiles kernels as it does so, unless `kernels` holds them. Gives its cache
        of kernels, and None on other versions.
        """
        engine, kernel_cache = owned[-1], None
        if self._rtx:
            config = engine.create_runtime_config()
            kernel_cache = config.create_runtime_cache()
            owned += [kernel_cache, config]
            if kernels and not kernel_cache.deserialize(kernels):
                self._errors.clear()  # They are another driver's, and are compiled again.
            if not config.set_runtime_cache(kernel_cache):
                raise self.failure("cache its kernels")
            # REQUIRE_USER_ALLOCATION allows no other strategy.
            strategy = self.trt.ExecutionContextAllocationStrategy.USER_MANAGED
            config.set_execution_context_allocation_strategy(strategy)
            owned.append(engine.create_execution_context(config))
        else:
            owned.append(engine.create_execution_context())
        if owned[-1] is None:
            raise self.failure("prepare the engine to run")
        if self._rtx and (size := engine.device_memory_size_v2):
            owned[-1].set_device_memory(int(allocate(size)), size)
        return kernel_cache

    def watch(self, config: Any, on_step: Callable[[str], bool]) -> Any:
        """Report each step of a build, which stops on False. Keep the result until it ends."""
        if not hasattr(self.trt, "IProgressMonitor"):  # 8.6
            return None
        steps: dict[str, int] = {}

        class Monitor(self.trt.IProgressMonitor):  # type: ignore[name-defined]
            def phase_start(self, phase: str, parent: str | None, count: int) -> None:
                steps[phase] = count

            def step_complete(self, phase: str, step: int) -> bool:
                return on_step(f"{phase}, step {step + 1} of {steps[phase]}")

            def phase_finish(self, phase: str) -> None:
                pass

        config.progress_monitor = monitor = Monitor()
        return monitor


def load_library(has_gpu: bool = True) -> Library:
    """Standard TensorRT if it is installed, else TensorRT-RTX, which alone builds with no GPU."""
    causes = []
    for name in ("tensorrt", "tensorrt_rtx") if has_gpu else ("tensorrt_rtx",):
        try:
            return _library(import_module(name))
        except (ImportError, OSError) as error:
            causes.append(str(error))
    advice = (
        "On a Jetson, make the venv with --system-site-packages; elsewhere, pip install tensorrt."
        if has_gpu
        else "With no GPU, only TensorRT-RTX can build an engine: pip install tensorrt-rtx."
    )
    raise GpuError(f"Cannot import TensorRT ({'; '.join(causes)}). {advice}")


@cache
def _library(trt: ModuleType) -> Library:
    """One for the life of the process: TensorRT keeps using the first logger that it is given."""
    return Library(trt)


def _logger(trt: Any, on_error: Callable[[str], None]) -> Any:
    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                on_error(message)
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                log.debug("%s", message)

    return Logger()
