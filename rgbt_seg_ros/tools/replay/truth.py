"""Ground truth, looked up by stamp: from a topic, or from a folder of images named by stamp."""

import logging
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import IO

import numpy as np

from ...bags import Bag, Record, find_topic
from ...bags.channel import Channel
from ...bags.damage import zstd
from ...bags.topics import candidates
from ...core.errors import UserError, many_problems
from ...core.units import MS, SECOND
from ...datasets.labelmap import label_coding
from ...datasets.model_labelled import uncorrected
from ...models.card import ModelCard
from ...sensors.image_files import images_by_stem, read_labels
from ...sensors.messages import decode_labels, stamp_ns_of
from .window import ABSENT

_STAMP = attrgetter("stamp_ns")
_SAME_STAMP_NS = MS
_STAMP_IN_NAME = re.compile(r"(?:\D*[_-])?(\d+)(?:[._](\d+))?")

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Label:
    stamp_ns: int
    read: Callable[[], np.ndarray]
    taken: bool = False


class Truth:
    def __init__(self, name: str, labels: list[Label], unusable: int = 0) -> None:
        self.name, self.unusable = name, unusable
        self.labels = sorted(labels, key=_STAMP)

    def take(self, stamp_ns: int) -> Label | None:
        """The label with this stamp. Each serves once, so a bag that loops finds the next."""
        first = bisect_left(self.labels, stamp_ns - _SAME_STAMP_NS, key=_STAMP)
        end = bisect_left(self.labels, stamp_ns + _SAME_STAMP_NS, key=_STAMP)
        free = (label for label in self.labels[first:end] if not label.taken)
        if label := min(free, key=lambda label: abs(label.stamp_ns - stamp_ns), default=None):
            label.taken = True
        return label

    def left_over(self) -> Iterator[Label]:
        return (label for label in self.labels if not label.taken)


def find_truth(
    bag: Bag, topic: str | None, folder: Path | None, spool: IO[bytes], card: ModelCard
) -> Truth | None:
    """The one that the user names, or else the bag's only label topic, if it has any."""
    if topic and folder:
        raise UserError("Give --truth-topic or --truth-dir, not both.")
    if folder:
        return _from_folder(folder, card)
    if topic == ABSENT or not (topic or candidates(bag, "truth")):
        return None
    topic = find_topic(bag, "truth", topic)
    log.info("Scoring against %s.", topic)
    return _from_topic(bag, topic, spool)


def _from_topic(bag: Bag, topic: str, spool: IO[bytes]) -> Truth:
    """Labels may be recorded long after their frames, so they are set aside in `spool` first."""
    labels, unusable = [], 0

    def read(channel: Channel, offset: int, size: int) -> np.ndarray:
        spool.seek(offset)
        return decode_labels(Record(channel, 0, zstd.decompress(spool.read(size))).message())

    for record in bag.records([topic]):
        try:
            stamp_ns = stamp_ns_of(record.message())
        except UserError:
            unusable += 1
            continue
        offset, size = spool.tell(), spool.write(zstd.compress(record.stored, 1))
        labels.append(Label(stamp_ns, partial(read, record.channel, offset, size)))
    return Truth(topic, labels, unusable)


def _from_folder(folder: Path, card: ModelCard) -> Truth:
    files = images_by_stem(folder)
    if not files:
        raise UserError(f"{folder} holds no label images.")
    left_out = uncorrected(folder, files)
    stamps = {name: _stamp_in_name(name) for name in files if name not in left_out}
    if wrong := [files[name].name for name, stamp_ns in stamps.items() if stamp_ns is None]:
        raise many_problems(
            f"Labels in {folder} must be named by their RGB frame's stamp, in nanoseconds "
            "(1700000000250000000.png) or with a decimal point (1700000000.25.png), unlike",
            wrong,
            shown=5,
        )
    first = next((files[name] for name in stamps), None)
    coding = label_coding(card.classes, card.palette, (folder, folder.parent), first)
    labels = [
        Label(stamp or 0, partial(read_labels, files[name], coding))
        for name, stamp in stamps.items()
    ]
    return Truth(str(folder), labels)


def _stamp_in_name(name: str) -> int | None:
    """Nanoseconds, seconds with a decimal point, or ROS's two fields: seconds_nanoseconds."""
    if not (match := _STAMP_IN_NAME.fullmatch(name)):
        return None
    whole, part = match.groups()
    if part is None:
        return int(whole)
    if name.endswith(f"_{part}"):
        return int(whole) * SECOND + int(part)
    return int(Decimal(f"{whole}.{part}") * SECOND)
