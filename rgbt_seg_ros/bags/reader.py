"""A whole recording, of one file or many, as messages in the order they were recorded."""

import heapq
import logging
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..core.errors import UserError
from ..core.files import read_yaml
from .channel import COMPRESSED_IMAGE, IMAGE, Channel, standard_types
from .damage import Damaged, parsing
from .storage import Storage, is_storage, plain_name, uncompressed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    msgtype: str
    count: int

    @property
    def holds_images(self) -> bool:
        return self.msgtype in (IMAGE, COMPRESSED_IMAGE)


@dataclass(frozen=True)
class Record:
    channel: Channel
    log_time_ns: int
    """When the recorder got it, on the recorder's clock."""
    stored: bytes

    @property
    def topic(self) -> str:
        return self.channel.topic

    def serialised(self) -> bytes:
        return self.stored if self.channel.is_ros1 else uncompressed(self.stored)

    def message(self) -> Any:
        """For the standard types. An image's `data` is a view of the record."""
        types = standard_types(self.channel.is_ros1)
        deserialise = types.deserialize_ros1 if self.channel.is_ros1 else types.deserialize_cdr
        with parsing(f"A message on {self.topic} is damaged."):
            return deserialise(self.serialised(), self.channel.msgtype)


class Bag:
    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        """What is missing or damaged. Reading may add to them."""
        self.notes: dict[str, str] = {}
        """The metadata's `custom_data`."""
        files, was_closed = self._files()
        storages = [Storage(file, scratch) for file in files]
        self._storages = [storage for storage in storages if storage.counts.total()]
        if not self._storages:
            damaged = any(storage.is_cut for storage in storages)
            state = "is damaged or is not a bag: no message can be read" if damaged else "is empty"
            raise UserError(f"{path} {state}.")
        self.start_ns = min(storage.start_ns for storage in self._storages)
        self.end_ns = max(storage.end_ns for storage in self._storages)
        self.topics: dict[str, Topic] = {}
        for storage in storages:
            for channel, count in storage.counts.items():
                earlier = self.topics.get(channel.topic, Topic(channel.msgtype, 0))
                self.topics[channel.topic] = Topic(earlier.msgtype, earlier.count + count)
            if storage.is_cut:
                self._warn_cut(storage, storage.end_ns)
        if not was_closed and not self.warnings:
            self._warn(
                f"{path} has no readable metadata.yaml, so the recording may be cut off: "
                f"it ends at {self.moment(self.end_ns)}."
            )

    def records(
        self, topics: Collection[str], start_s: float = 0.0, end_s: float | None = None
    ) -> Iterator[Record]:
        """The window is in seconds from the start of the bag, and leaves out its end."""
        start_ns, stop_ns = self.window_ns(start_s, end_s)
        files = [
            self._records(storage, topics, start_ns, stop_ns)
            for storage in self._storages
            if storage.start_ns < stop_ns
            and storage.end_ns >= start_ns
            and any(channel.topic in topics for channel in storage.counts)
        ]
        return (record for _, record in heapq.merge(*files, key=lambda item: item[0]) if record)

    def window_ns(self, start_s: float, end_s: float | None) -> tuple[int, int]:
        duration_s = (self.end_ns - self.start_ns) / 1e9
        if not 0 <= start_s <= duration_s or (end_s is not None and not end_s > start_s):
            raise UserError(
                f"The time window must start within the bag's {duration_s:.3f} s, "
                "and end after it starts."
            )
        length_ns = sys.maxsize if end_s is None else round(min(end_s, duration_s + 1) * 1e9)
        return self.start_ns + round(start_s * 1e9), min(self.start_ns + length_ns, self.end_ns + 1)

    def moment(self, log_time_ns: int) -> str:
        return f"{(log_time_ns - self.start_ns) / 1e9:.3f} s (bag time {log_time_ns / 1e9:.3f})"

    def _records(
        self, storage: Storage, topics: Collection[str], start_ns: int, stop_ns: int
    ) -> Iterator[tuple[int, Record | None]]:
        log_time_ns = max(storage.start_ns, start_ns)
        yield log_time_ns, None  # So that the merge opens no file before its turn.
        try:
            for channel, log_time_ns, data in storage.messages(topics, start_ns, stop_ns):
                yield log_time_ns, Record(channel, log_time_ns, data)
        except Damaged:
            self._warn_cut(storage, log_time_ns)

    def _files(self) -> tuple[list[Path], bool]:
        """The bag's files, and whether nothing says that its recorder was stopped short."""
        if not self.path.is_dir():
            return [self.path], True
        # Playing a compressed bag leaves the plain file beside it; of the two, the plain one wins.
        present = {plain_name(f): f for f in sorted(self.path.iterdir())[::-1] if is_storage(f)}
        try:
            metadata = read_yaml(self.path / "metadata.yaml")["rosbag2_bagfile_information"]
            listed = [plain_name(Path(name)) for name in metadata["relative_file_paths"]]
            self.notes = dict(metadata.get("custom_data") or {})
        except (ValueError, KeyError, TypeError):
            files = [present[name] for name in sorted(present, key=_natural_order)]
            return files, all(name.endswith(".bag") for name in present)
        for name in listed:
            if name not in present:
                self._warn(
                    f"{self.path / name} is missing; that part of the recording is left out."
                )
        return [present[name] for name in listed if name in present], True

    def _warn_cut(self, storage: Storage, last_ns: int) -> None:
        readable = f"what is readable ends at {self.moment(last_ns)}"
        if not storage.counts.total():
            readable = f"none of it is readable, and the rest ends at {self.moment(self.end_ns)}"
        self._warn(f"{storage.name} is cut off or damaged: {readable}.")

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            log.warning("Warning: %s", text)


def is_bag(path: Path) -> bool:
    return any(map(is_storage, path.iterdir())) if path.is_dir() else is_storage(path)


@contextmanager
def open_bag(path: Path | str) -> Iterator[Bag]:
    """A ROS 2 bag's folder or one of its files, a ROS 1 bag, or a folder of ROS 1 bags."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"There is no bag at {path}.")
    if path.name == "metadata.yaml":
        path = path.parent
    if not is_bag(path):
        raise UserError(f"{path} is not a bag: give a .mcap, .db3 or .bag file, or its folder.")
    with TemporaryDirectory(prefix="rgbt-seg-") as scratch:
        yield Bag(path, Path(scratch))


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
