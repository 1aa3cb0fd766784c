"""The back end: the engine that it was given, else a cached one, else a new one."""

import logging
from pathlib import Path

import numpy as np

from ...models.engine_file import Engine, is_engine_file, read_engine
from ...models.graph import Pair
from ...models.model import Model
from ..base import Backend
from .cache import CacheEntry
from .checked import Workbench, check_precision
from .cuda import GpuError
from .runner import Runner

log = logging.getLogger(__name__)


class TensorRtBackend(Backend):
    name = "tensorrt"

    def __init__(self, model: Model, precision: str = "auto", threads: int | None = None) -> None:
        """`threads` is for the CPU back ends, and changes nothing here."""
        given = read_engine(model.path) if is_engine_file(model.path) else None
        if precision == "auto":
            precision = given.precision if given else "fp16"
        check_precision(precision)
        graph = model.graph()
        bench, runner = Workbench(graph), None
        if given and given.precision == precision:
            runner = _reuse(bench, given, model.path)
        if not runner:
            entry = CacheEntry(graph, precision, bench.library.name, bench.gpu)
            with entry.lock():
                cached = entry.read()
                runner = _reuse(bench, cached, entry.path) if cached else None
                if not runner:
                    runner = bench.build(precision)
                    entry.write(runner.engine)
        self._runner, self.precision = runner, runner.engine.precision
        if self.precision != precision:
            self.warning = (
                f"TensorRT runs in {self.precision}, which is slower: "
                f"the {precision} engine did not reproduce the model's reference outputs."
            )

    def run(self, rgb: np.ndarray, aux: np.ndarray) -> Pair:
        return self._runner.run(rgb, aux)

    def close(self) -> None:
        self._runner.close()


def _reuse(bench: Workbench, engine: Engine, source: Path) -> Runner | None:
    try:
        return bench.start(engine)
    except GpuError as error:
        log.warning("The engine in %s cannot be used, so one is built here. %s", source, error)
        return None
