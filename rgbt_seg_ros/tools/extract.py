"""Frames from a bag as a new dataset, with a model's masks as a start for labelling."""

import csv
import logging
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import Event

import numpy as np

from ..bags import open_bag
from ..core.errors import UserError
from ..core.files import draft_folder, holds_files
from ..core.labels import NO_LABEL
from ..core.progress import Progress, quietly
from ..datasets import Frame
from ..datasets.cvat_upload import write_upload
from ..datasets.model_labelled import MODEL_LABELLED
from ..datasets.writing import describe, stored_size, write_pair, written_pairs
from ..evaluation.tally import MaskSource
from ..evaluation.timings import Timings
from ..inference.segmenter import Segmenter
from ..models.card import ModelCard
from ..sensors.geometry import resize, size_of
from ..sensors.image_files import read_labels, write_image
from ..stream.pipeline import Pipeline, Result
from ..stream.settings import Settings
from .replay.feed import Feed, Ready
from .replay.frames import ModelMasks, ReplayFrame
from .replay.options import BagOptions, open_with_settings
from .replay.window import BagWindow

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.2
_WIDEST_GUARD_S = 10.0


@dataclass(frozen=True, order=True, slots=True)
class Candidate:
    confidence: float
    time_s: float
    stamp_ns: int


def extract(
    bag: Path,
    out: Path,
    options: BagOptions | None = None,
    *,
    count: int = 100,
    spacing_s: float = 1.0,
    teacher: bool = True,
    progress: Progress = quietly,
) -> dict[Candidate, str]:
    """Gives the frames that were taken, with their splits.

    With `teacher`, the masks are a shipped teacher's, where one is installed for the model.
    """
    # It never overwrites: the folder may hold days of corrections.
    if out.exists() and (not out.is_dir() or holds_files(out)):
        raise UserError(f"{out} already exists. Choose a new folder.")
    with open_bag(bag) as recording:
        settings, window = (options or BagOptions()).resolve(recording)
        with open_with_settings((), settings, window) as (model,):
            assert model.segmenter
            seen = progress(survey(window, settings, model), window.expected_masks(), "Ranking")
            chosen = choose(list(seen), count, spacing_s)
            # The dataset appears only when it is whole, so a run that fails can be repeated.
            with draft_folder(out, out) as draft:
                frames = write_dataset(window, settings, model.segmenter, chosen, draft)
                for _ in progress(frames, len(chosen), "Writing"):
                    pass
                card = model.segmenter.card
                taught = teacher and _teach(draft, card, progress)
                _finish(draft, card, "a teacher" if taught else f"'{card.name}'")
                for part in list(draft.iterdir()):
                    part.rename(out / part.name)
    return chosen


def survey(window: BagWindow, settings: Settings, model: MaskSource) -> Iterator[Candidate]:
    """Every frame that both sensors saw."""
    masks = ModelMasks(window, settings, [model], Timings(), Event())
    found = False
    for frame in masks.items():
        if isinstance(frame, ReplayFrame) and len(frame.sensors) == 2 and (mask := frame.masks[0]):
            found = True
            time_s = window.time_s(frame.log_time_ns)
            yield Candidate(mask.mean_confidence or 0.0, time_s, frame.stamp_ns)
    if not found:
        raise UserError(" ".join(["No frame of the bag has both sensors.", *masks.problems]))


def choose(candidates: Sequence[Candidate], count: int, spacing_s: float) -> dict[Candidate, str]:
    """Frames and their splits, least confident first.

    Validation takes its frames from the end of the recording, and train keeps well before that.
    """
    first_s, last_s = min(c.time_s for c in candidates), max(c.time_s for c in candidates)
    length_s = last_s - first_s
    val_from_s = last_s - VALIDATION_SHARE * length_s
    guard_s = max(2 * spacing_s, min(_WIDEST_GUARD_S, VALIDATION_SHARE * length_s))
    # A bag that loops shows the same frames again, under the same stamps.
    ranked = sorted({c.stamp_ns: c for c in reversed(candidates)}.values())
    late = [c for c in ranked if c.time_s >= val_from_s]
    val = _spaced(late, max(1, round(count * VALIDATION_SHARE)), spacing_s)
    train_until_s = min((c.time_s for c in val), default=-np.inf) - guard_s
    train = _spaced([c for c in ranked if c.time_s <= train_until_s], count - len(val), spacing_s)
    if not train:
        train, val = _spaced(ranked, count, spacing_s), []
    return dict(sorted((dict.fromkeys(train, "train") | dict.fromkeys(val, "val")).items()))


def write_dataset(
    window: BagWindow,
    settings: Settings,
    segmenter: Segmenter,
    chosen: dict[Candidate, str],
    out: Path,
) -> Iterator[None]:
    """Plays the bag again, segmenting only the chosen frames, and yields after each."""
    _list_frames(out, chosen)
    pipeline = Pipeline(settings, segmenter)
    wanted = {(frame.time_s, frame.stamp_ns): split for frame, split in chosen.items()}
    for item in Feed(window, pipeline, Timings(), Event()).items():
        assert isinstance(item, Ready)
        split = wanted.pop((window.time_s(item.log_time_ns), item.views.pair.main.stamp_ns), None)
        if split:
            _write_frame(out / split, pipeline.segment(item.views), segmenter)
            yield
        if not wanted:
            return


def _spaced(ranked: Sequence[Candidate], count: int, spacing_s: float) -> list[Candidate]:
    chosen: list[Candidate] = []
    times_s: list[float] = []
    for candidate in ranked:
        place = bisect_left(times_s, candidate.time_s)
        neighbours = times_s[max(place - 1, 0) : place + 1]
        if len(chosen) < count and all(abs(t - candidate.time_s) >= spacing_s for t in neighbours):
            chosen.append(candidate)
            insort(times_s, candidate.time_s)
    return chosen


def _list_frames(out: Path, chosen: dict[Candidate, str]) -> None:
    with (out / "frames.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["name", "split", "bag_time_s", "confidence"])
        for frame, split in chosen.items():
            table.writerow(
                [frame.stamp_ns, split, f"{frame.time_s:.3f}", f"{frame.confidence:.2f}"]
            )


def _write_frame(split: Path, result: Result, segmenter: Segmenter) -> None:
    assert result.views.aux
    card, name, rgb = segmenter.card, str(result.stamp_ns), result.segmentation.picture
    size = stored_size(size_of(rgb), size_of(result.views.aux.pixels), card.input_size)
    aux = result.registered(size)
    assert aux is not None
    write_pair(split, name, rgb, aux, card.modality)
    _write_mask(split, name, result.segmentation.labels)


def _write_mask(split: Path, name: str, labels: np.ndarray) -> None:
    for folder in (MODEL_LABELLED, "labels"):
        write_image(split / folder / f"{name}.png", labels)


def _teach(root: Path, card: ModelCard, progress: Progress) -> bool:
    """Replaces the model's masks by the teacher's. Gives whether it did."""
    if not all(map(find_spec, ("rgbt_seg_training", "safetensors", "timm"))):
        return False
    frames, done = list(written_pairs(root, card.modality)), 0
    try:
        # By name, as the runtime does not depend on training.
        masks = import_module("rgbt_seg_training.first_masks")
        label: Callable[[Frame], np.ndarray] | None = masks.teacher_for(card)
        if label is None:
            return False
        log.info("A teacher labels the frames. On a CPU, each takes seconds.")
        for split, name, read in progress(frames, len(frames), "Labelling"):
            outside = read_labels(split / "labels" / f"{name}.png") == NO_LABEL
            _write_mask(split, name, np.where(outside, np.uint8(NO_LABEL), label(read())))
            done += 1
    except UserError as error:
        if done:
            raise
        log.warning("Warning: the masks are the model's own, not a teacher's. %s", error)
    return bool(done)


def _finish(root: Path, card: ModelCard, labeller: str) -> None:
    """The description, the previews, and what CVAT takes."""

    def with_previews() -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        for split, name, read in written_pairs(root, card.modality):
            frame = read()
            preview = resize(card.normalise(frame.aux), size_of(frame.rgb))
            write_image(split / "preview" / f"{name}.jpg", preview)
            yield name, frame.rgb, preview, read_labels(split / "labels" / f"{name}.png")

    write_upload(root / "for_cvat", card.classes, card.modality, with_previews())
    origin = (
        f"Masks are model-labelled by {labeller}. A frame is left out while its mask equals its "
        f"copy in {MODEL_LABELLED}/."
    )
    describe(root, card, origin)
