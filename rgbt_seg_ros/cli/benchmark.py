"""`rgbt-seg benchmark`."""

import json
import logging
import os
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import unknown_name
from . import options

if TYPE_CHECKING:
    from ..apps.benchmark.timing import Rows

commands = typer.Typer()
log = logging.getLogger(__name__)

_GROUP = "rgbt_seg.benchmarks"
_SECTIONS = {
    "calls": "calls:measure_calls",
    "backends": "calls:measure_backends",
    "steps": "calls:measure_steps",
    "node": "live:measure_node",
    "cameras": "live:measure_cameras",
    "offline": "offline:measure_offline",
}


@commands.command()
def benchmark(
    only: Annotated[
        list[str] | None,
        typer.Option(help="calls, backends, steps, node, cameras, offline or pytorch. Repeatable."),
    ] = None,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    threads: Annotated[
        int | None, typer.Option(min=1, help="For us and the baselines. Default: each one's own.")
    ] = None,
    frames: Annotated[int, typer.Option(min=10, help="Timed frames for each figure.")] = 200,
    pairs: Annotated[int, typer.Option(min=10, help="Pairs for the node's loss figures.")] = 300,
    data: Annotated[
        Path | None, typer.Option(help="An RGB-thermal dataset, for its first split's frames.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Time every interface on this machine, which should be idle. Takes a few minutes."""
    sections = {
        name: EntryPoint(name, f"rgbt_seg_ros.apps.benchmark.{where}", _GROUP)
        for name, where in _SECTIONS.items()
    } | {plugin.name: plugin for plugin in entry_points(group=_GROUP)}
    for name in only or ():
        if name not in sections:
            raise unknown_name("section", name, sections)
    chosen = only or list(sections)
    if {"node", "cameras"} & {*chosen} and find_spec("rclpy"):
        from ..node.environment import stay_on_this_machine

        stay_on_this_machine()
        # First, because the rclpy wheels start Python again as they are imported.
        sections["node"].load()

    from ..apps.benchmark.timing import Plan
    from ..datasets import open_dataset

    dataset = open_dataset(data) if data else None
    plan, results, skipped = Plan(backend, precision, threads or 0, frames, pairs, dataset), {}, {}
    with plan.segmenter() as segment:
        setting = {"backend": segment.backend.name, "precision": segment.backend.precision}
    logging.getLogger("rgbt_seg_ros").setLevel(logging.WARNING)
    log.setLevel(logging.INFO)
    for name in chosen:
        log.info("Measuring: %s", name)
        try:
            measure = sections[name].load()
        except ModuleNotFoundError as error:
            skipped[name] = f"needs {error.name}"
            log.warning("Skipped: it %s.", skipped[name])
            continue
        results[name] = measure(plan)
        if not as_json:
            _print(name, results[name])
    if as_json:
        machine = {"cores": len(os.sched_getaffinity(0)), "threads": threads}
        print(json.dumps({**setting, **machine, **results, "skipped": skipped}))


def _print(section: str, rows: "Rows") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    keys = list(dict.fromkeys(key for row in rows.values() for key in row))
    columns = (Column(key.replace("_", " "), justify="right") for key in keys)
    table = Table(section, *columns, box=None, header_style="bold", pad_edge=False)
    for name, row in rows.items():
        table.add_row(name, *(f"{round(row[key], 2):g}" if key in row else "" for key in keys))
    Console().print(table, "")
