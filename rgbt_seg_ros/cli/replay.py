"""`rgbt-seg replay` and `rgbt-seg extract`."""

import json
import logging
import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import UserError
from . import bag_options, options, scoring

if TYPE_CHECKING:
    from ..bags import Bag
    from ..evaluation.replay.run import Replay
    from ..evaluation.replay.source import Source
    from ..stream import Settings

commands = typer.Typer()
log = logging.getLogger(__name__)

INTERRUPTED = 130

Config = Annotated[
    Path | None, typer.Option(help="The node's parameter file. Options win over it.")
]
Backend = Annotated[str | None, typer.Option(help="auto, tensorrt, openvino or onnxruntime.")]
Precision = Annotated[str | None, typer.Option(help="auto, fp32, fp16, bf16 or int8.")]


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
    config: Config = None,
    rig: scoring.Rig = None,
    aligned: scoring.Aligned = False,
    backend: Backend = None,
    precision: Precision = None,
    start: bag_options.Start = 0.0,
    end: bag_options.End = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOPIC",
            help="Also write this topic: one of the bag's, a pattern such as '*', or "
            "/segmentation/confidence, color or overlay. Repeatable.",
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
    from ..bags import open_bag
    from ..bags.pack import packed_classes
    from ..bags.topics import image_topic
    from ..evaluation.replay import outputs
    from ..evaluation.replay.moments import ModelMasks, RecordedMasks
    from ..evaluation.replay.run import Replay
    from ..evaluation.replay.source import Source, find_cameras
    from ..evaluation.replay.truth import find_truth
    from ..evaluation.summary import parse_thresholds
    from ..evaluation.tally import Contender, Tally
    from ..models.card import default_palette
    from ..models.model import load_model

    if mask_topic and len(model or []) > 1:
        raise UserError("With --mask-topic, --model only names the classes, so give just one.")
    outputs.check_place(out, [path for path in (bag, truth_dir) if path], overwrite)
    topics = {"rgb": rgb_topic, "thermal": thermal_topic, "depth": depth_topic}
    given = {"rig": rig, "aligned": aligned, "backend": backend, "precision": precision}
    with ExitStack() as stack:
        recording = stack.enter_context(open_bag(bag))
        recording.window_ns(start, end)
        settings = _settings(
            recording, topics, config, not mask_topic, model=model and model[0], **given
        )
        card = load_model(settings.model).card
        cameras = find_cameras(recording, card.modality, topics, required=not mask_topic)
        source = Source(recording, card.modality, cameras, start, end)
        made, copied = outputs.choose_topics(recording, keep or [])
        spool = stack.enter_context(SpooledTemporaryFile(max_size=1 << 20))
        truth = find_truth(recording, truth_topic, truth_dir, spool)
        classes = (truth and not truth_dir and packed_classes(recording)) or card.classes
        palette = card.palette if classes == card.classes else default_palette(classes)
        thresholds = parse_thresholds(min_miou, min_iou or [], classes)
        if thresholds and not truth:
            raise UserError("A threshold needs ground truth: give --truth-topic or --truth-dir.")

        stop = Event()
        masks: ModelMasks | RecordedMasks
        if mask_topic:
            mask_topic = image_topic(recording, mask_topic)
            tally = Tally([Contender(mask_topic, card)], classes, palette, card.modality)
            masks = RecordedMasks(source, mask_topic, settings, stop)
        else:
            contenders = stack.enter_context(_open(model or [settings.model], source, settings))
            tally = Tally(contenders, classes, palette, card.modality)
            masks = ModelMasks(source, settings, contenders, tally.timings, stop)
        run = Replay(source, masks, tally, truth, stop)
        stack.enter_context(_stopping_gently(stop))
        video_hz = source.mask_rate_hz(mask_topic) if video else None
        files = outputs.Outputs(out, card.classes, card.palette, made, labels, video_hz)
        for _ in scoring.with_progress(_percents(run.run(files, copied)), 100, "Replaying"):
            pass
        _conclude(run, settings, out, as_json)
    scoring.enforce(thresholds, tally)


@commands.command()
def extract(
    bag: bag_options.Bag,
    out: Annotated[Path, typer.Option(help="The new dataset's folder.")],
    count: Annotated[int, typer.Option(min=1, help="The most frames to take.")] = 100,
    spacing: Annotated[float, typer.Option(min=0, help="The fewest seconds between two.")] = 1.0,
    rgb_topic: bag_options.RgbTopic = None,
    thermal_topic: bag_options.ThermalTopic = None,
    depth_topic: bag_options.DepthTopic = None,
    model: scoring.OneModel = None,
    config: Config = None,
    rig: scoring.Rig = None,
    aligned: scoring.Aligned = False,
    backend: Backend = None,
    precision: Precision = None,
    start: bag_options.Start = 0.0,
    end: bag_options.End = None,
) -> None:
    """Make a dataset of a bag's least confident frames, with model-labelled masks to correct."""
    from ..bags import open_bag
    from ..evaluation.replay import extract as frames
    from ..evaluation.replay.source import Source, find_cameras
    from ..models.model import load_model

    # There is no --overwrite: the folder may hold days of corrections.
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists. Choose a new folder.")
    topics = {"rgb": rgb_topic, "thermal": thermal_topic, "depth": depth_topic}
    given = {"rig": rig, "aligned": aligned, "backend": backend, "precision": precision}
    with open_bag(bag) as recording:
        settings = _settings(recording, topics, config, True, model=model, **given)
        modality = load_model(settings.model).card.modality
        source = Source(recording, modality, find_cameras(recording, modality, topics), start, end)
        with _open([settings.model], source, settings) as (contender,):
            assert contender.segmenter
            survey = frames.survey(source, settings, contender)
            seen = list(scoring.with_progress(survey, source.expected_masks(), "Ranking"))
            chosen = frames.choose(seen, count, spacing)
            out.mkdir(parents=True, exist_ok=True)
            writing = frames.write_dataset(source, settings, contender.segmenter, chosen, out)
            total = sum(1 for _ in scoring.with_progress(writing, len(chosen), "Writing"))
    if not (val := list(chosen.values()).count("val")):
        log.warning("Warning: too few frames lie far enough apart for a val split. Add one.")
    print(
        f"Wrote {total - val} train and {val} val frames to {out}, least confident first in "
        "frames.csv. Their masks are model-labelled: each counts once it is corrected in labels/."
    )


def _settings(
    bag: "Bag", topics: Mapping[str, str | None], config: Path | None, pairs: bool, **given: Any
) -> "Settings":
    from ..evaluation.replay.source import likely_modality
    from ..stream import Settings, load_settings

    default = Settings(model=scoring.DEFAULT_MODELS[likely_modality(bag, topics)])
    settings = load_settings(config) if config else default
    changes: dict[str, Any] = {
        k: str(v) if isinstance(v, Path) else v for k, v in given.items() if v
    }
    settings = replace(settings, **changes)
    if pairs and settings.sync != "nearest":
        raise UserError(
            f"'sync: {settings.sync}' pairs with message_filters, which only the live node runs. "
            "Replay with 'sync: nearest', or score the node's recorded masks with --mask-topic."
        )
    return settings


def _open(models: list[str], source: "Source", settings: "Settings") -> Any:
    from ..stream import open_segmenter

    return scoring.open_contenders(
        models, source.modality, lambda model: open_segmenter(replace(settings, model=model))
    )


@contextmanager
def _stopping_gently(stop: Event) -> Iterator[None]:
    """Ctrl-C or a kill only asks the run to end, so that no output is cut in mid-write."""
    signals = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, lambda *_: stop.set()) for number in signals]
    try:
        yield
    finally:
        for number, handler in zip(signals, earlier, strict=True):
            signal.signal(number, handler)


def _percents(shares: Iterable[float]) -> Iterator[int]:
    done = 0
    for share in shares:
        yield from range(done, done := max(done, int(100 * share)))


def _conclude(run: "Replay", settings: "Settings", out: Path, as_json: bool) -> None:
    from ..evaluation.replay.outputs import REPORT, SUMMARY
    from ..evaluation.report import write_replay_report
    from ..files import atomic_path

    summary = run.summary()
    for warning in summary["warnings"]:
        if warning not in (
            *run.source.bag.warnings,
            *run.masks.refusals,
        ):  # Those were said at once.
            log.warning("Warning: %s", warning)
    counts = ("pairs", "single_sensor", "skipped") if "pairs" in summary else ("masks", "skipped")
    headline = ", ".join(f"{name.replace('_', ' ')}: {summary[name]}" for name in counts)
    scoring.print_result(run.tally, summary, headline.capitalize(), as_json)
    try:
        with atomic_path(out / SUMMARY) as draft:
            draft.write_text(json.dumps(summary, indent=2))
        write_replay_report(out / REPORT, run, settings)
    except OSError as error:
        raise UserError(f"{error.strerror}: {out} holds masks, but no report.") from error
    log.info("The report is %s", out / REPORT)
    if run.failure:
        raise UserError(f"{run.failure}. {out} holds the results up to that point.")
    if run.cut_short:
        raise typer.Exit(INTERRUPTED)
    if run.masks.refusals and not run.pairs:
        raise UserError(f"No pair could be fused. {run.masks.refusals[0]}")
    if not summary["masks"]:
        raise UserError("The replay gave no mask at all.")
    if run.truth and run.truth.unusable and "miou" not in summary:
        raise UserError(f"No label of {run.truth.name} could be scored.")
