"""Building an engine file ahead of time."""

import logging
from contextlib import closing
from pathlib import Path

import onnx

from ...models.engine_file import Engine, write_engine
from ...models.guard import stored_guard
from .build import build_engine
from .checked import EngineFactory, check_precision
from .cuda import gpu_present
from .library import load_library

log = logging.getLogger(__name__)


def write_engine_file(graph: onnx.ModelProto, precision: str, out: Path) -> Engine:
    check_precision(precision)
    if gpu_present():
        with closing(EngineFactory(graph).build(precision)) as runner:
            engine, outcome = runner.engine, f"It passed the guard on {runner.engine.gpu}."
    else:
        stored_guard(graph)  # Fail now, and not on the vehicle, if there is nothing to check with.
        engine = build_engine(load_library(has_gpu=False), graph, precision, gpu=None)
        outcome = "There is no GPU here, so the guard will check it when it is loaded."
    write_engine(out, engine, graph.SerializeToString())
    log.info("Wrote %s in %s, for %s. %s", out, engine.precision, engine.tensorrt, outcome)
    return engine
