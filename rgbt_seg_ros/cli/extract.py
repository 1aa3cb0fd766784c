"""`rgbt-seg extract`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from ..core.modalities import camera_topics
from . import bag_options, scoring
from .bag_options import Backend, Config, Namespace, Precision

commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command()
def extract(
    bag: bag_options.Bag,
    out: Annotated[Path, typer.Option(help="The new dataset's folder.")],
    count: Annotated[int, typer.Option(min=1, help="The most frames to take.")] = 100,
    spacing: Annotated[float, typer.Option(min=0, help="The fewest seconds between two.")] = 1.0,
    teacher: Annotated[
        bool, typer.Option(help="Start from a teacher's masks, where one is installed.")
    ] = True,
    rgb_topic: bag_options.RgbTopic = None,
    thermal_topic: bag_options.ThermalTopic = None,
    depth_topic: bag_options.DepthTopic = None,
    model: scoring.OneModel = None,
    config: Config = None,
    namespace: Namespace = None,
    camera: bag_options.Camera = None,
    rig: scoring.Rig = None,
    aligned: scoring.Aligned = False,
    backend: Backend = None,
    precision: Precision = None,
    start: bag_options.Start = 0.0,
    end: bag_options.End = None,
) -> None:
    """Make a dataset of a bag's least confident frames, with model-labelled masks to correct."""
    from ..tools.extract import extract as run

    topics = camera_topics(rgb_topic, thermal_topic, depth_topic)
    given = {"rig": rig, "aligned": aligned, "backend": backend, "precision": precision}
    chosen_options = bag_options.chosen(
        topics, config, namespace, camera, start, end, model=model, **given
    )
    chosen = run(
        bag,
        out,
        chosen_options,
        count=count,
        spacing_s=spacing,
        teacher=teacher,
        progress=scoring.with_progress,
    )
    if not (val := list(chosen.values()).count("val")):
        log.warning("Warning: too few frames lie far enough apart for a val split. Add one.")
    print(
        f"Wrote {len(chosen) - val} train and {val} val frames to {out}, least confident first in "
        "frames.csv. Their masks are model-labelled: each counts once it is corrected in labels/, "
        "or in CVAT from for_cvat/."
    )
