"""Frames from a bag as a new dataset, with the model's masks as a start for labelling."""

import csv
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np
import yaml

from ..bags import open_bag
from ..core.errors import UserError
from ..core.files import draft_folder, holds_files
from ..core.modalities import MODALITIES
from ..core.progress import Progress, quietly
from ..datasets.model_labelled import MODEL_LABELLED
from ..datasets.own import DESCRIPTION
from ..evaluation.tally import MaskSource
from ..evaluation.timings import Timings
from ..inference.segmenter import Segmenter
from ..rigs.warping import warp
from ..sensors.geometry import Box, Size, resize, size_of
from ..sensors.image_files import write_image
from ..stream.pipeline import Pipeline, Result
from ..stream.settings import Settings
from .replay.feed import Feed, Ready
from .replay.frames import ModelMasks, ReplayFrame
from .replay.options import BagOptions, open_with_settings
from .replay.window import BagWindow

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
    progress: Progress = quietly,
) -> dict[Candidate, str]:
    """Gives the frames that were taken, with their splits."""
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
    _describe(out, segmenter, chosen)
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


def _describe(out: Path, segmenter: Segmenter, chosen: dict[Candidate, str]) -> None:
    card = segmenter.card
    description = {
        "modality": card.modality,
        "classes": list(card.classes),
        "palette": [list(colour) for colour in card.palette],
        "origin": f"Masks are model-labelled by '{card.name}'. A frame is left out while its "
        f"file in labels/ equals its copy in {MODEL_LABELLED}/.",
    }
    text = yaml.safe_dump(description, sort_keys=False, default_flow_style=None)
    (out / DESCRIPTION).write_text(text)
    with (out / "frames.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["name", "split", "bag_time_s", "confidence"])
        for frame, split in chosen.items():
            table.writerow(
                [frame.stamp_ns, split, f"{frame.time_s:.3f}", f"{frame.confidence:.2f}"]
            )


def _write_frame(split: Path, result: Result, segmenter: Segmenter) -> None:
    assert result.aux
    rgb, labels = result.segmentation.picture, result.segmentation.labels
    aux = _registered(result.aux.pixels, size_of(rgb), segmenter)
    images = {MODEL_LABELLED: labels, "labels": labels, "rgb": rgb, segmenter.card.modality: aux}
    for folder, image in images.items():
        suffix = ".tiff" if image.dtype == np.float32 else ".png"
        write_image(split / folder / f"{result.stamp_ns}{suffix}", image)


def _registered(aux: np.ndarray, size: Size, segmenter: Segmenter) -> np.ndarray:
    """In the camera's own units, since training normalises it again."""
    is_depth = MODALITIES[segmenter.card.modality].measures_distance
    rig, whole = segmenter.rig, Box(0, 0, *size)
    if rig is None:
        return resize(aux, size, nearest=is_depth)
    moved = warp(aux, rig, whole, size, nearest=is_depth)
    seen = warp(np.ones(aux.shape, np.uint8), rig, whole, size, nearest=True)
    if is_depth or seen.all():
        return moved
    # A thermal zero would be read as something very cold, so "not seen" has to be NaN.
    return np.where(seen, moved, np.nan).astype(np.float32)
