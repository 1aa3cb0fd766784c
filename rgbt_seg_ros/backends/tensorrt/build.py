"""From a float graph to a serialised engine."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import onnx

from ...models.engine_file import Engine
from ...models.half import fp32_nodes
from ...models.precision import Target, with_precision
from ..base import CompileError
from .cuda import GpuError
from .library import Library

log = logging.getLogger(__name__)

REPORT_EVERY_S = 10.0


class BuildError(GpuError, CompileError):
    """TensorRT could not parse or build the model in one precision."""


def build_engine(
    library: Library, graph: onnx.ModelProto, precision: str, gpu: str | None
) -> Engine:
    target: Target = "strongly typed" if library.strongly_typed else "weakly typed"
    source = with_precision(graph, precision, target).SerializeToString()
    log.info("Building an engine in %s with %s. This can take minutes.", precision, library.name)
    try:
        builder = library.trt.Builder(library.logger)
    except TypeError as error:  # How the bindings report a constructor that failed.
        raise library.failure("start") from error
    network = library.create_network(builder)
    parser = library.trt.OnnxParser(network, library.logger)
    if not parser.parse(source):
        causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise BuildError(f"{library.name} could not read the model in {precision}: {causes}")
    config = builder.create_builder_config()
    library.configure(config, network, precision, fp32_nodes(graph), has_gpu=gpu is not None)
    plan = _build_with_progress(library, builder, network, config)
    if plan is None:
        raise BuildError(str(library.failure(f"build the model in {precision}")))
    return Engine(bytes(plan), precision, library.name, gpu)


def _build_with_progress(library: Library, builder: Any, network: Any, config: Any) -> Any:
    """The build has its own thread, so that this one can report on it and take Ctrl-C."""
    started, step, wanted = time.monotonic(), "optimising", True

    def on_step(description: str) -> bool:
        nonlocal step
        step = description
        return wanted

    _monitor = library.watch(config, on_step)
    with ThreadPoolExecutor(1) as pool:
        try:
            building = pool.submit(builder.build_serialized_network, network, config)
            while not wait([building], REPORT_EVERY_S).done:
                log.info("Still building after %.0f s: %s", time.monotonic() - started, step)
        finally:
            wanted = False
    log.info("The build took %.1f s.", time.monotonic() - started)
    return building.result()
