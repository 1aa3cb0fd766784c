"""`rgbt-seg doctor`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..errors import UserError
from . import options

commands = typer.Typer()

_NODES = "By default, the running node's."


@commands.command()
def doctor(
    rgb_topic: Annotated[str | None, Option(help=f"The RGB topic. {_NODES}")] = None,
    thermal_topic: Annotated[str | None, Option(help=f"The thermal topic. {_NODES}")] = None,
    depth_topic: Annotated[str | None, Option(help=f"The depth topic. {_NODES}")] = None,
    config: Annotated[Path | None, Option(help=f"A parameter file. {_NODES}")] = None,
    namespace: Annotated[str | None, Option(help="The rig to examine, of several.")] = None,
    seconds: Annotated[float, Option(min=0.5, max=600, help="How long to listen.")] = 3.0,
    as_json: options.Json = False,
) -> None:
    """Listen to the live topics, and say what is wrong and how to fix it."""
    from ..node.main import require_ros
    from ..settings import load_settings

    if thermal_topic and depth_topic:
        raise UserError("Give --thermal-topic or --depth-topic, not both.")
    settings = load_settings(config, namespace) if config else None
    require_ros()
    from ..node.doctor import consult

    topics = {"rgb": rgb_topic, "thermal": thermal_topic, "depth": depth_topic}
    report = consult({kind: t for kind, t in topics.items() if t}, settings, namespace, seconds)
    problems = [problem.text for problem in report.problems if problem.level]
    notes = [problem.text for problem in report.problems if not problem.level]
    if as_json:
        print(json.dumps({"heard": report.heard, "problems": problems, "notes": notes}))
    else:
        verdict = [f"Problem: {text}" for text in problems] or ["No problems found."]
        print("\n".join([*report.heard, "", *verdict, *(f"Note: {text}" for text in notes)]))
    raise typer.Exit(1 if problems else 0)
