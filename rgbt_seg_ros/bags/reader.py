"""A whole recording, of one file or many, as messages in the order they were recorded."""

import heapq
import logging
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.errors import UnusableFrame, UserError
from ..core.files import read_yaml
from ..sensors.compressed import video_codec
from .channel import COMPRESSED_IMAGE, IMAGE, VIDEO_TYPES
from .realsense import RealSense
from .record import Record, record_of
from .storage import Storage, is_storage, plain_name
from .video import video_images

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    msgtype: str
    count: int

    @property
    def holds_images(self) -> bool:
        return self.msgtype in (IMAGE, COMPRESSED_IMAGE, *VIDEO_TYPES)


class Bag:
    """Video topics give Images, and a RealSense Viewer's bag reads as a ROS driver's would."""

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
                self._warn_cut(storage)
        if not was_closed and not self.warnings:
            self._warn(
                f"{path} has no readable metadata.yaml, so the recording may be cut off: "
                f"it ends at {self.moment(self.end_ns)}."
            )
        self._videos: dict[str, bool] = {}
        self._realsense = RealSense(self.topics, self._stored)
        for topic, message in self._realsense.calibration.items():
            self.topics[topic] = Topic(message.__msgtype__, 1)
        # That recorder dates its calibration to time zero, whenever the images begin.
        if first := next(self._stored(self._realsense.image_topics), None):
            self.start_ns = first.log_time_ns

    def records(
        self, topics: Collection[str], start_s: float = 0.0, end_s: float | None = None
    ) -> Iterator[Record]:
        """The window is in seconds from the start of the bag, and leaves out its end."""
        start_ns, stop_ns = self.window_ns(start_s, end_s)
        calibration = self._realsense.calibration
        videos = sorted(filter(self.is_video, set(topics)))
        plain = self._stored(set(topics) - set(videos), start_ns if start_s else 0, stop_ns)
        return heapq.merge(
            (record_of(t, message, start_ns) for t, message in calibration.items() if t in topics),
            (self._within(self._realsense.ordinary(record)) for record in plain),
            *(video_images(partial(self._stored, [t], 0), start_ns, stop_ns) for t in videos),
            key=lambda record: record.log_time_ns,
        )

    def is_video(self, topic: str) -> bool:
        msgtype = self.topics[topic].msgtype if topic in self.topics else ""
        if msgtype == COMPRESSED_IMAGE and topic not in self._videos:
            # Isaac ROS and others put H.264 into this type.
            self._videos[topic] = False
            with suppress(UnusableFrame, StopIteration):
                first = next(self._stored([topic])).message()
                self._videos[topic] = video_codec(first.format) is not None
        return self._videos.get(topic, msgtype in VIDEO_TYPES)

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

    def _within(self, record: Record) -> Record:
        is_early = record.log_time_ns < self.start_ns
        return replace(record, log_time_ns=self.start_ns) if is_early else record

    def _stored(
        self, topics: Collection[str], start_ns: int = 0, stop_ns: int = sys.maxsize
    ) -> Iterator[Record]:
        files = [
            self._file_records(storage, topics, start_ns, stop_ns)
            for storage in self._storages
            if storage.start_ns < stop_ns
            and storage.end_ns >= start_ns
            and any(channel.topic in topics for channel in storage.counts)
        ]
        return (record for _, record in heapq.merge(*files, key=lambda item: item[0]) if record)

    def _file_records(
        self, storage: Storage, topics: Collection[str], start_ns: int, stop_ns: int
    ) -> Iterator[tuple[int, Record | None]]:
        yield max(storage.start_ns, start_ns), None  # So that no file is opened before its turn.
        was_cut = storage.is_cut
        for channel, log_time_ns, data in storage.messages(topics, start_ns, stop_ns):
            yield log_time_ns, Record(channel, log_time_ns, data)
        if storage.is_cut and not was_cut:
            self._warn_cut(storage)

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
        if not present.keys() & listed:  # They were renamed.
            listed = list(present)
        for name in listed:
            if name not in present:
                self._warn(
                    f"{self.path / name} is missing; that part of the recording is left out."
                )
        # The list may be stale. A file of another name is more likely a converted copy.
        series = set(map(_without_number, listed))
        parts = [name for name in present if _without_number(name) in series]
        for name in sorted(present.keys() - parts):
            self._warn(f"{self.path / name} is not in metadata.yaml, and is left out.")
        return [present[name] for name in sorted(parts, key=_natural_order)], True

    def _warn_cut(self, storage: Storage) -> None:
        readable = f"what is readable ends at {self.moment(storage.end_ns)}"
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


def _without_number(name: str) -> str:
    return re.sub(r"_\d+(?=\.\w+$)", "_#", name)
