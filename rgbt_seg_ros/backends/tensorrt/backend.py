"""The back end: the engine that it was given, else a cached one, else a new one."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from ...models.engine_file import Engine, is_engine_file, read_engine
from ...models.model import Model
from ...sensors.geometry import ArrayPair
from ..base import Backend, first_that_compiles
from .cache import CacheEntry, read_kernels, write_kernels
from .checked import EngineFactory, check_precision, safer_precisions
from .cuda import GpuError
from .runner import Runner

log = logging.getLogger(__name__)


class TensorRtBackend(Backend):
    name = "tensorrt"

    def __init__(
        self, model: Model, precision: str = "auto", threads: int | None = None, streams: int = 1
    ) -> None:
        """`threads` and `streams` divide a CPU, and change nothing here."""
        given = read_engine(model.path) if is_engine_file(model.path) else None
        candidates = [precision]
        if precision == "auto":
            candidates = safer_precisions(given.precision if given else "fp16")
        check_precision(candidates[0])
        factory, runner = EngineFactory(model.graph()), None
        if given and given.precision == candidates[0]:
            runner = _reuse(factory, given, model.path)
        self._runner = runner or first_that_compiles(candidates, partial(_cached_or_built, factory))
        self.precision = self._runner.engine.precision
        if self.precision != candidates[0]:
            self.warning = (
                f"TensorRT runs in {self.precision}, which is slower: the {candidates[0]} engine "
                "did not build, or did not reproduce the model's reference outputs."
            )

    def run(self, rgb: np.ndarray, aux: np.ndarray) -> ArrayPair:
        return self._runner.run(rgb, aux)

    def close(self) -> None:
        self._runner.close()


def _cached_or_built(factory: EngineFactory, precision: str) -> Runner:
    entry = CacheEntry(factory.graph, precision, factory.library.name, factory.gpu)
    with entry.lock():
        cached = entry.read()
        runner = _reuse(factory, cached, entry.path) if cached else None
        if not runner:
            runner = factory.build(precision)
            entry.write(runner.engine)
            if runner.kernels:
                write_kernels(entry.path, runner.kernels)
    return runner


def _reuse(factory: EngineFactory, engine: Engine, source: Path) -> Runner | None:
    kernels = read_kernels(source)
    try:
        runner = factory.start(engine, kernels)
    except GpuError as error:
        log.warning("The engine in %s cannot be used, so one is built here. %s", source, error)
        return None
    if runner.kernels and runner.kernels != kernels:
        write_kernels(source, runner.kernels)
    return runner
