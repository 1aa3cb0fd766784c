"""Engines that have passed the guard on this machine's GPU."""

import logging
from contextlib import ExitStack

import onnx

from ...core.errors import UserError
from ...models.engine_file import Engine
from ...models.guard import stored_guard
from .build import build_engine
from .cuda import Cuda, GpuError
from .library import load_library
from .runner import Runner

log = logging.getLogger(__name__)

_FASTEST_FIRST = ["int8", "fp16", "fp32"]


class WrongResults(GpuError):
    """An engine runs, but does not reproduce the model's reference outputs."""


def check_precision(precision: str) -> None:
    if precision not in _FASTEST_FIRST:
        raise UserError(f"TensorRT cannot run '{precision}'. Use fp16, fp32 or int8.")


def safer_precisions(precision: str) -> list[str]:
    """That one, then those to fall back on."""
    check_precision(precision)
    return _FASTEST_FIRST[_FASTEST_FIRST.index(precision) :]


class EngineFactory:
    """Builds and starts one model's engines on this GPU, with the installed TensorRT."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        self.graph, self._guard = graph, stored_guard(graph)
        self._cuda, self.library = Cuda(), load_library()
        self.gpu = self._cuda.gpu_name()

    def start(self, engine: Engine, kernels: bytes | None = None) -> Runner:
        """Raises a `GpuError` unless the engine is for this machine and passes the guard."""
        if engine.tensorrt != self.library.name or engine.gpu not in (None, self.gpu):
            raise GpuError(
                f"It is for {engine.tensorrt} on {engine.gpu or 'RTX GPUs'}, "
                f"and this is {self.library.name} on {self.gpu}."
            )
        with ExitStack() as unless_sound:
            runner = Runner(self.library, self._cuda, engine, kernels)
            unless_sound.callback(runner.close)
            # A sound fp32 engine can round nearly as coarsely as fp16, even with TF32 turned off.
            held_to = "fp16" if engine.precision == "fp32" else engine.precision
            if fault := self._guard.fault(runner.run, held_to):
                raise WrongResults(f"The {engine.precision} engine gives wrong results: {fault}.")
            unless_sound.pop_all()
        return runner

    def build(self, precision: str) -> Runner:
        """In `precision` if that passes the guard, else in the next safer one that does."""
        try:
            return self.start(build_engine(self.library, self.graph, precision, self.gpu))
        # Other failures, such as a full GPU, may pass: they must not cache a slow engine for good.
        except WrongResults as error:
            if not (safer := safer_precisions(precision)[1:]):
                raise
            log.warning("%s Rebuilding in %s.", error, safer[0])
        return self.build(safer[0])
