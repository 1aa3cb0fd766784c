"""`replay`: from a bag to masks, scores and a report."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Event

from ...bags import open_bag
from ...bags.topics import image_topic, packed_classes
from ...core.errors import UserError
from ...core.files import atomic_path
from ...core.labels import default_palette
from ...core.progress import Progress, quietly
from ...evaluation.summary import Evaluation, missed, parse_thresholds
from ...evaluation.tally import MaskSource, Tally
from ...models.model import load_model
from .frames import ModelMasks, RecordedMasks
from .options import BagOptions, open_with_settings
from .outputs import ReplayOutputs
from .report import write_replay_report
from .run import Replay
from .truth import find_truth
from .writer import REPORT, SUMMARY, ReplayWriter, check_place, choose_topics, write_found_rig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReplayResult(Evaluation):
    error: str | None = None
    """Why the replay failed, although it has results."""


def replay(
    bag: Path,
    out: Path,
    options: BagOptions | None = None,
    *,
    rivals: Sequence[str | Path] = (),
    truth_topic: str | None = None,
    truth_dir: Path | None = None,
    mask_topic: str | None = None,
    keep: Sequence[str] = (),
    labels: bool = False,
    video: bool = False,
    min_miou: float | None = None,
    min_iou: Sequence[str] = (),
    overwrite: bool = False,
    stop: Event | None = None,
    progress: Progress = quietly,
) -> ReplayResult:
    """`rivals` are further models to compare. Setting `stop` ends it early, with outputs whole."""
    if mask_topic and rivals:
        raise UserError("With --mask-topic, --model only names the classes, so give just one.")
    check_place(out, [path for path in (bag, truth_dir) if path], overwrite)
    stop = stop or Event()
    with ExitStack() as stack:
        recording = stack.enter_context(open_bag(bag))
        settings, window = (options or BagOptions()).resolve(recording, not mask_topic)
        card = load_model(settings.model).card
        made, copied = choose_topics(recording, keep, not mask_topic)
        outputs = ReplayOutputs(window, settings, card, made)
        spool = stack.enter_context(SpooledTemporaryFile(max_size=1 << 20))
        truth = find_truth(recording, truth_topic, truth_dir, spool, card)
        classes = (truth and not truth_dir and packed_classes(recording)) or card.classes
        palette = card.palette if classes == card.classes else default_palette(classes)
        thresholds = parse_thresholds(min_miou, min_iou, classes)
        if thresholds and not truth:
            raise UserError("A threshold needs ground truth: give --truth-topic or --truth-dir.")

        masks: ModelMasks | RecordedMasks
        if mask_topic:
            mask_topic = image_topic(recording, mask_topic)
            tally = Tally([MaskSource(mask_topic, card)], classes, palette, card.modality)
            masks = RecordedMasks(window, mask_topic, settings, stop)
        else:
            models = stack.enter_context(open_with_settings(rivals, settings, window))
            tally = Tally(models, classes, palette, card.modality)
            masks = ModelMasks(window, settings, models, tally.timings, stop)
        run = Replay(window, masks, outputs, tally, truth, stop)
        video_hz = window.mask_rate_hz(mask_topic) if video else None
        writer = ReplayWriter(out, outputs, labels, video_hz)
        for _ in progress(_percents(run.run(writer, copied)), 100, "Replaying"):
            pass
        summary, error = run.summary(), _error(run, out)
        for warning in (each for each in summary["warnings"] if each not in recording.warnings):
            log.warning("Warning: %s", warning)
        try:
            if masks.found_rig:
                summary["rig_file"] = str(write_found_rig(out, masks.found_rig))
                log.info("The rig that the images gave is %s", summary["rig_file"])
            with atomic_path(out / SUMMARY) as draft:
                draft.write_text(json.dumps(summary, indent=2))
            write_replay_report(out / REPORT, run, settings)
            log.info("The report is %s", out / REPORT)
        except OSError as cause:
            error = f"{cause.strerror}: {out} holds masks, but no report."
    return ReplayResult(summary, tally, missed(thresholds, tally), error)


def _percents(shares: Iterable[float]) -> Iterator[int]:
    done = 0
    for share in shares:
        yield from range(done, done := max(done, int(100 * share)))


def _error(run: Replay, out: Path) -> str | None:
    if run.failure:
        return f"{run.failure}. {out} holds the results up to that point."
    if run.cut_short:
        return None
    if run.masks.refusal and not run.pairs:
        return f"No pair could be fused. {run.masks.refusal}"
    if not run.timeline.masks.frames:
        return "The replay gave no mask at all."
    if run.truth and run.truth.unusable and not run.tally.models[0].scores():
        return f"No label of {run.truth.name} could be scored."
    return None
