"""What a file's index says, if the file's layout bears it out.

Readers go by the index, and silently skip what it leaves out. Writers other than the recorders,
and tools that repair or merge bags, do leave things out.
"""

import struct
from collections import Counter
from dataclasses import dataclass
from typing import Any

from mcap.opcode import Opcode
from rosbags import rosbag1
from rosbags.rosbag1.reader import Header
from rosbags.rosbag2.storage_mcap import McapReader

_MCAP_RECORD = struct.Struct("<BQ")
_MCAP_CHUNK_TIMES = struct.Struct("<QQ")
_ROS1_MAGIC_BYTES, _ROS1_INDEX_BYTES, _ROS1_ENTRY_BYTES = 13, 55, 12


@dataclass(frozen=True)
class Index:
    counts: Counter[int]
    """Messages, by the id of their connection."""
    start_ns: int
    end_ns: int


def checked_index(reader: Any) -> Index | None:
    """For one of rosbags' open readers. None if the file has to be read from front to back."""
    if isinstance(reader, rosbag1.Reader):
        return _ros1_index(reader)
    if isinstance(reader.storage, McapReader):
        return _mcap_index(reader.storage)
    # SQLite's figures are counted from its rows.
    counts = Counter({connection.id: connection.msgcount for connection in reader.connections})
    return Index(counts, reader.start_time, reader.end_time - 1)


def _mcap_index(storage: Any) -> Index | None:
    filled = [chunk for chunk in storage.chunks if chunk.channel_count]
    counts: Counter[int] = Counter()
    for chunk in filled:
        counts.update(chunk.channel_count)
    is_whole = (
        counts.total() == storage.statistics.message_count
        and counts.keys() <= {c.id for c in storage.connections if c.msgtype != "__schemaless__"}
        and all(chunk.message_index_offsets for chunk in storage.chunks)
        and any(chunk.message_end_time for chunk in filled)
    )
    if not is_whole or not _mcap_is_all_indexed(storage):
        return None
    start_ns = min(chunk.message_start_time for chunk in filled)
    return Index(counts, start_ns, max(chunk.message_end_time for chunk in filled))


def _mcap_is_all_indexed(storage: Any) -> bool:
    """Steps over each indexed chunk, to see whether messages lie between them."""
    chunks = {chunk.chunk_start_offset: chunk for chunk in storage.chunks}
    file, place = storage.bio, storage.data_start
    while place < storage.data_end:
        file.seek(place)
        opcode, length = _MCAP_RECORD.unpack(file.read(_MCAP_RECORD.size))
        if chunk := chunks.pop(place, None):
            times_ns = _MCAP_CHUNK_TIMES.unpack(file.read(_MCAP_CHUNK_TIMES.size))
            if times_ns != (chunk.message_start_time, chunk.message_end_time):
                return False
            length += chunk.message_index_length
        elif opcode in (0, Opcode.CHUNK, Opcode.MESSAGE, Opcode.MESSAGE_INDEX):
            return False
        place += _MCAP_RECORD.size + length
    return not chunks


def _ros1_index(reader: Any) -> Index | None:
    """The chunks and their own indexes must fill the file, from its header to its last index."""
    file = reader.bio
    file.seek(_ROS1_MAGIC_BYTES)
    end = Header.read(file).get_uint64("index_pos")
    place = int.from_bytes(file.read(4), "little") + file.tell()
    listed = 0
    for info in sorted(reader.chunk_infos, key=lambda info: info.pos):
        if info.pos != place:
            return None
        chunk, messages = reader.chunks[place], sum(info.connection_counts.values())
        place = chunk.datapos + chunk.datasize
        place += _ROS1_INDEX_BYTES * len(info.connection_counts) + _ROS1_ENTRY_BYTES * messages
        listed += messages
    counts = Counter({number: len(entries) for number, entries in reader.indexes.items()})
    if place != end or not 0 < listed == counts.total():
        return None
    filled = [entries for entries in reader.indexes.values() if entries]
    return Index(counts, min(e[0].time for e in filled), max(e[-1].time for e in filled))
