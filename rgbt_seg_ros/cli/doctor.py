"""`rgbt-seg doctor`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..core.modalities import camera_topics
from . import options

commands = typer.Typer()

_NODES = "By default, the running node's."


@commands.command()
def doctor(
    rgb_topic: Annotated[str | None, Option(help=f"The RGB topic. {_NODES}")] = None,
    thermal_topic: Annotated[str | None, Option(help=f"The thermal topic. {_NODES}")] = None,
    depth_topic: Annotated[str | None, Option(help=f"The depth topic. {_NODES}")] = None,
    config: Annotated[Path | None, Option(help=f"A parameter file. {_NODES}")] = None,
    namespace: Annotated[str | None, Option(help="The node to examine, of several.")] = None,
    camera: Annotated[str | None, Option(help="One of its cameras. By default, all.")] = None,
    seconds: Annotated[float, Option(min=0.5, max=600, help="How long to listen.")] = 3.0,
    as_json: options.Json = False,
) -> None:
    """Listen to the live topics, and say what is wrong and how to fix it."""
    from ..node.main import require_ros
    from ..stream.settings import load_pairs

    topics = camera_topics(rgb_topic, thermal_topic, depth_topic)
    pairs = load_pairs(config, namespace) if config else None
    require_ros()
    from ..node.doctor.visit import Request, consult

    report = consult(Request(topics, pairs, camera, seconds), namespace)
    problems = [fault.text for fault in report.faults if fault.level]
    notes = [fault.text for fault in report.faults if not fault.level]
    if as_json:
        codes = [fault.code for fault in report.faults if fault.level]
        found = {"problems": problems, "notes": notes, "faults": codes}
        print(json.dumps({"heard": report.heard, **found}))
    else:
        verdict = [f"Problem: {text}" for text in problems] or ["No problems found."]
        print("\n".join([*report.heard, "", *verdict, *(f"Note: {text}" for text in notes)]))
    raise typer.Exit(1 if problems else 0)
