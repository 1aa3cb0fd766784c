"""A dataset split as a bag on the node's input topics."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..bags.topics import CLASSES_NOTE, TRUTH_TOPIC
from ..bags.writer import BagWriter, refuse_unless_bag
from ..core.background import ahead
from ..core.errors import UserError
from ..core.files import draft_folder, refuse_overwrite
from ..core.progress import Progress, quietly
from ..datasets import Dataset, Frame, open_dataset

# Not zero, which means "no stamp", and fixed, so that packing twice gives the same bag.
_FIRST_STAMP_NS = 1_700_000_000 * 10**9


def pack(
    data: Path | str,
    out: Path,
    split: str = "test",
    *,
    rate_hz: float = 10.0,
    overwrite: bool = False,
    progress: Progress = quietly,
) -> int:
    """Gives the number of frames."""
    if not 0.1 <= rate_hz <= 1000:
        raise UserError(f"--rate must be from 0.1 to 1000 frames a second, not {rate_hz:g}.")
    dataset = open_dataset(data)
    samples = dataset.samples(split)
    refuse_overwrite(out, overwrite)
    refuse_unless_bag(out)
    place = out.resolve()
    # A bag that lacks some frames would pass for the whole split, so it appears only when done.
    with (
        draft_folder(place.parent, out) as drafts,
        dataset.reporting_all_faults(samples),
    ):
        draft, frames = drafts / place.name, ahead(lambda sample: sample.read(), samples)
        _write(dataset, progress(frames, len(samples), "Packing"), draft, rate_hz)
        if place.exists():
            shutil.rmtree(place)
        draft.rename(place)
    return len(samples)


def _write(dataset: Dataset, frames: Iterable[Frame], path: Path, rate_hz: float) -> None:
    with BagWriter(path, {CLASSES_NOTE: json.dumps(dataset.classes)}) as bag:
        for index, frame in enumerate(frames):
            stamp_ns = _FIRST_STAMP_NS + round(index * 1e9 / rate_hz)
            bag.write_image("/rgb/image", frame.rgb, stamp_ns)
            bag.write_image(f"/{dataset.modality}/image", frame.aux, stamp_ns)
            # In chunks of their own, labels can be read without unpacking the pictures.
            bag.end_chunk()
            bag.write_image(TRUTH_TOPIC, frame.labels, stamp_ns)
            bag.end_chunk()
