"""A dataset split as a bag on the node's input topics."""

import json
from collections.abc import Iterable
from pathlib import Path

from ..datasets import Dataset, Frame
from .reader import Bag
from .topics import TRUTH_TOPIC
from .writer import BagWriter

_CLASSES_NOTE = "ground_truth_classes"

# Not zero, which means "no stamp", and fixed, so that packing twice gives the same bag.
_FIRST_STAMP_NS = 1_700_000_000 * 10**9


def pack(dataset: Dataset, frames: Iterable[Frame], path: Path, rate_hz: float) -> None:
    with BagWriter(path, {_CLASSES_NOTE: json.dumps(dataset.classes)}) as bag:
        for index, frame in enumerate(frames):
            stamp_ns = _FIRST_STAMP_NS + round(index * 1e9 / rate_hz)
            bag.write_image("/rgb/image", frame.rgb, stamp_ns)
            bag.write_image(f"/{dataset.modality}/image", frame.aux, stamp_ns)
            # In chunks of their own, labels can be read without unpacking the pictures.
            bag.end_chunk()
            bag.write_image(TRUTH_TOPIC, frame.labels, stamp_ns)
            bag.end_chunk()


def packed_classes(bag: Bag) -> tuple[str, ...]:
    """What the ids in a packed bag's labels mean. Empty for any other bag."""
    return tuple(json.loads(bag.notes.get(_CLASSES_NOTE, "[]")))
