"""`rgbt-seg replay`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from ..core.errors import UserError
from ..core.modalities import camera_topics
from . import bag_options, options, scoring

commands = typer.Typer()

INTERRUPTED = 130


@commands.command()
def replay(
    bag: bag_options.Bag,
    out: Annotated[Path, typer.Option(help="Gets report.html, summary.json and the bag of masks.")],
    rgb_topic: bag_options.RgbTopic = None,
    thermal_topic: bag_options.ThermalTopic = None,
    depth_topic: bag_options.DepthTopic = None,
    truth_topic: Annotated[
        str | None, typer.Option(help="The topic of label images, or 'none'. Found by its name.")
    ] = None,
    truth_dir: Annotated[
        Path | None, typer.Option(help="A folder of label images, named by stamp.")
    ] = None,
    mask_topic: Annotated[
        str | None, typer.Option(help="Score the masks recorded on this topic, and run no model.")
    ] = None,
    model: scoring.Models = None,
    config: bag_options.Config = None,
    namespace: bag_options.Namespace = None,
    camera: bag_options.Camera = None,
    rig: scoring.Rig = None,
    aligned: scoring.Aligned = False,
    backend: bag_options.Backend = None,
    precision: bag_options.Precision = None,
    start: bag_options.Start = 0.0,
    end: bag_options.End = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOPIC",
            help="Also write this topic: one of the bag's, a pattern such as '*', or "
            "any of the node's outputs, such as /segmentation/scan. Repeatable.",
        ),
    ] = None,
    labels: Annotated[bool, typer.Option("--labels", help="Also write label PNGs.")] = False,
    video: Annotated[bool, typer.Option("--video", help="Also write an overlay video.")] = False,
    min_miou: scoring.MinMiou = None,
    min_iou: scoring.MinIou = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the node's pipeline over a recording; score it, and report on the sensors."""
    from ..tools.replay import replay as run

    first, rivals = model[0] if model else None, (model or [])[1:]
    topics = camera_topics(rgb_topic, thermal_topic, depth_topic)
    given = {"rig": rig, "aligned": aligned, "backend": backend, "precision": precision}
    chosen = bag_options.chosen(topics, config, namespace, camera, start, end, model=first, **given)
    with _stopping_gently() as stop:
        result = run(
            bag,
            out,
            chosen,
            rivals=rivals,
            truth_topic=truth_topic,
            truth_dir=truth_dir,
            mask_topic=mask_topic,
            keep=keep or (),
            labels=labels,
            video=video,
            min_miou=min_miou,
            min_iou=min_iou or (),
            overwrite=overwrite,
            stop=stop,
            progress=scoring.with_progress,
        )
    summary = result.summary
    counts = ("pairs", "single_sensor", "skipped") if "pairs" in summary else ("masks", "skipped")
    headline = ", ".join(f"{name.replace('_', ' ')}: {summary[name]}" for name in counts)
    scoring.print_result(result, headline.capitalize(), as_json)
    if result.error:
        raise UserError(result.error)
    if not summary["complete"]:
        raise typer.Exit(INTERRUPTED)
    scoring.enforce(result)


@contextmanager
def _stopping_gently() -> Iterator[Event]:
    """Ctrl-C or a kill only asks the run to end, so that no output is cut in mid-write."""
    stop, signals = Event(), (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, lambda *_: stop.set()) for number in signals]
    try:
        yield stop
    finally:
        for number, handler in zip(signals, earlier, strict=True):
            signal.signal(number, handler)
