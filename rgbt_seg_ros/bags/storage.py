"""One file of a bag: MCAP, SQLite or ROS 1, whole or cut off."""

import heapq
import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2

from ..core.errors import UserError
from ..core.units import SECOND
from ..sensors.zstd_transport import ZSTD_MAGIC
from .channel import Channel, Stored
from .damage import Damaged, parsing, zstd
from .index import checked_index
from .salvage import scan_mcap, scan_ros1, scan_sqlite

_SCANS: dict[str, Callable[[Path], Iterator[Stored | None]]] = {
    ".mcap": scan_mcap,
    ".db3": scan_sqlite,
    ".bag": scan_ros1,
}
_MOST_DISORDER_NS = SECOND // 4
"""Recorders store messages slightly out of order, which pairing takes in its stride."""


def plain_name(path: Path) -> str:
    """Without the suffix of a compressed file, or of one that ROS 1 was still recording."""
    return path.name.removesuffix(".zstd").removesuffix(".active")


def is_storage(path: Path) -> bool:
    return Path(plain_name(path)).suffix in _SCANS and not path.name.startswith(".")


def uncompressed(data: bytes) -> bytes:
    """A ROS 2 message as it was before any per-message compression. CDR starts with a zero."""
    return zstd.decompress(data) if data.startswith(ZSTD_MAGIC) else data


class Storage:
    """Holds no file open between reads, as a long recording may be split into thousands."""

    def __init__(self, path: Path, scratch: Path) -> None:
        """`scratch` takes the copy of a file that cannot be read where it lies."""
        self.name, self.suffix = path.name, Path(plain_name(path)).suffix
        self.counts: Counter[Channel] = Counter()
        self.start_ns = self.end_ns = 0
        self.is_cut = False
        """Whether damage is known, at its end or within."""
        self._is_jumbled = False
        self._path = _readable_copy(path, scratch / plain_name(path))
        self._is_indexed = self._read_index()
        if not self._is_indexed:
            self._survey()

    def messages(self, topics: Collection[str], start_ns: int, stop_ns: int) -> Iterator[Stored]:
        """All that can be read. Damage that this meets sets `is_cut`."""
        given: Counter[str] = Counter()
        if self._is_indexed:
            with suppress(Damaged):
                for stored in self._by_index(topics, start_ns, stop_ns):
                    given[stored[0].topic] += 1
                    yield stored
                return
            self._is_indexed = False
            self._survey()
        # A file that was written topic by topic is read through once for each.
        groups = [[topic] for topic in set(topics)] if self._is_jumbled else [topics]
        scans = (self._by_scan(group, start_ns, stop_ns) for group in sorted(groups, key=sorted))
        for stored in heapq.merge(*scans, key=lambda stored: stored[1]):
            given[stored[0].topic] -= 1
            if given[stored[0].topic] < 0:
                yield stored

    def _by_index(self, topics: Collection[str], start_ns: int, stop_ns: int) -> Iterator[Stored]:
        with parsing(), self._reader() as reader:
            channels = {c.id: _channel(c) for c in reader.connections if c.topic in topics}
            wanted = [c for c in reader.connections if c.id in channels]
            for connection, log_time_ns, data in reader.messages(wanted, start_ns, stop_ns):
                yield channels[connection.id], log_time_ns, data

    def _by_scan(self, topics: Collection[str], start_ns: int, stop_ns: int) -> Iterator[Stored]:
        for stored in self._scan():
            if stored[0].topic in topics and start_ns <= stored[1] < stop_ns:
                yield stored

    def _scan(self) -> Iterator[Stored]:
        try:
            with parsing():
                for stored in _SCANS[self.suffix](self._path):
                    if stored:
                        yield stored
                    else:
                        self.is_cut = True
        except Damaged:
            self.is_cut = True

    def _reader(self) -> Any:
        return (rosbag1 if self.suffix == ".bag" else rosbag2).Reader(self._path)

    def _read_index(self) -> bool:
        with suppress(Damaged), parsing(), self._reader() as reader:
            if index := checked_index(reader):
                for connection in reader.connections:
                    self.counts[_channel(connection)] += index.counts[connection.id]
                self.start_ns, self.end_ns = index.start_ns, index.end_ns
                return True
        return False

    def _survey(self) -> None:
        self.counts, self.start_ns, self.end_ns = Counter(), sys.maxsize, 0
        for channel, log_time_ns, _ in self._scan():
            self.counts[channel] += 1
            self._is_jumbled |= log_time_ns < self.end_ns - _MOST_DISORDER_NS
            self.start_ns = min(self.start_ns, log_time_ns)
            self.end_ns = max(self.end_ns, log_time_ns)


def _channel(connection: Any) -> Channel:
    qos = getattr(connection.ext, "offered_qos_profiles", None)
    definition = connection.msgdef.data
    return Channel(connection.topic, connection.msgtype, qos is None, definition, tuple(qos or ()))


def _readable_copy(path: Path, copy: Path) -> Path:
    journal = path.with_name(f"{path.name}-wal")
    try:
        if path.suffix == ".zstd":
            cut = suppress(EOFError, zstd.ZstdError)  # It shows when the copy is read.
            with zstd.open(path) as packed, copy.open("wb") as plain, cut:
                while block := packed.read1(1 << 20):
                    plain.write(block)
        elif journal.is_file() and journal.stat().st_size:
            # The last messages are still in the journal, and merging it changes both files.
            shutil.copyfile(path, copy)
            shutil.copyfile(journal, copy.with_name(journal.name))
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
        else:
            return path
    except OSError as error:
        raise UserError(
            f"Cannot unpack {path} into {copy.parent}: {error.strerror}. "
            "TMPDIR names the folder for such copies."
        ) from error
    return copy
