"""One file of a bag: MCAP, SQLite or ROS 1, whole or cut off."""

import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.rosbag2.storage_mcap import McapReader

from ..core.errors import UserError
from .channel import Channel, Stored
from .damage import Damaged, parsing, zstd
from .salvage import scan_mcap, scan_ros1, scan_sqlite

_SCANS = {".mcap": scan_mcap, ".db3": scan_sqlite, ".bag": scan_ros1}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def plain_name(path: Path) -> str:
    """Without the suffix of a compressed file, or of one that ROS 1 was still recording."""
    return path.name.removesuffix(".zstd").removesuffix(".active")


def is_storage(path: Path) -> bool:
    return Path(plain_name(path)).suffix in _SCANS and not path.name.startswith(".")


def uncompressed(data: bytes) -> bytes:
    """A ROS 2 message as it was before any per-message compression. CDR starts with a zero."""
    return zstd.decompress(data) if data.startswith(_ZSTD_MAGIC) else data


class Storage:
    """Holds no file open between reads, as a long recording may be split into thousands."""

    def __init__(self, path: Path, scratch: Path) -> None:
        """`scratch` takes the copy of a file that cannot be read where it lies."""
        self.name, self.suffix = path.name, Path(plain_name(path)).suffix
        self.counts: Counter[Channel] = Counter()
        self.start_ns = self.end_ns = 0
        self.is_cut = False
        self._path = _readable_copy(path, scratch / plain_name(path))
        self._is_indexed = self._read_index()
        if not self._is_indexed:
            self._survey()

    def messages(self, topics: Collection[str], start_ns: int, stop_ns: int) -> Iterator[Stored]:
        """Raises `Damaged` where the file is damaged, unless that was known already."""
        if self._is_indexed:
            with parsing(), self._reader() as reader:
                channels = {c.id: _channel(c) for c in reader.connections if c.topic in topics}
                wanted = [c for c in reader.connections if c.id in channels]
                for connection, log_time_ns, data in reader.messages(wanted, start_ns, stop_ns):
                    yield channels[connection.id], log_time_ns, data
            return
        # The count keeps the scan from running into the damage again.
        scan = _SCANS[self.suffix](self._path)
        for _, stored in zip(range(self.counts.total()), scan, strict=False):
            if stored[0].topic in topics and start_ns <= stored[1] < stop_ns:
                yield stored

    def _reader(self) -> Any:
        return (rosbag1 if self.suffix == ".bag" else rosbag2).Reader(self._path)

    def _read_index(self) -> bool:
        try:
            with parsing(), self._reader() as reader:
                storage = getattr(reader, "storage", None)
                # rosbags refuses an MCAP file with no chunks if one message is out of order.
                if isinstance(storage, McapReader) and not storage.chunks:
                    return False
                for connection in reader.connections:
                    self.counts[_channel(connection)] += connection.msgcount
                self.start_ns, self.end_ns = reader.start_time, reader.end_time - 1
        except Damaged:
            return False
        return True

    def _survey(self) -> None:
        self.start_ns = sys.maxsize
        try:
            with parsing():
                for channel, log_time_ns, _ in _SCANS[self.suffix](self._path):
                    self.counts[channel] += 1
                    self.start_ns = min(self.start_ns, log_time_ns)
                    self.end_ns = max(self.end_ns, log_time_ns)
        except Damaged:
            self.is_cut = True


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
