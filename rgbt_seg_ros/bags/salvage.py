"""Reads bag files front to back, for those whose index is lost or wrong.

Each scan yields every whole message, and None for each damaged part that it can step over. Where
it cannot go on, it raises whatever it met.
"""

import sqlite3
import struct
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from io import SEEK_END, BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar

from mcap import records as mcap
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2.metadata import parse_qos
from rosbags.typesys.msg import normalize_msgtype

from .channel import Channel, Stored
from .damage import Damaged, parsing

Key = TypeVar("Key")
Value = TypeVar("Value")
Ros1Record = tuple[ros1.Header, bytes]


def scan_mcap(path: Path) -> Iterator[Stored | None]:
    schemas: dict[int, tuple[str, str]] = {0: ("", "")}
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        for record in chain(_mcap_definitions(file), _mcap_records(file)):
            if isinstance(record, mcap.DataEnd):
                return
            if record is None:
                yield None
            elif isinstance(record, mcap.Message):
                channel = channels.get(record.channel_id)
                yield (channel, record.log_time, record.data) if channel else None
            elif isinstance(record, mcap.Schema):
                definition = record.data.decode(errors="replace")
                schemas[record.id] = normalize_msgtype(record.name), definition
            elif isinstance(record, mcap.Channel) and record.schema_id in schemas:
                msgtype, definition = schemas[record.schema_id]
                qos = tuple(parse_qos(record.metadata.get("offered_qos_profiles", "")))
                is_ros1 = record.message_encoding == "ros1"
                channels[record.id] = Channel(record.topic, msgtype, is_ros1, definition, qos)
    raise EOFError


def scan_sqlite(path: Path) -> Iterator[Stored]:
    uri = f"{path.resolve().as_uri()}?immutable=1"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
        # Only with this does SQLite open a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        definitions = {}
        with suppress(sqlite3.DatabaseError):  # Humble's bags have no such table.
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(database.execute(query))
        query = "SELECT id, name, type, offered_qos_profiles FROM topics"
        channels = {
            number: Channel(topic, kind, False, definitions.get(kind, ""), tuple(parse_qos(qos)))
            for number, topic, kind, qos in database.execute(query)
        }
        query = "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
        for number, log_time_ns, data in database.execute(query):
            yield _known(channels, number), log_time_ns, data


def scan_ros1(path: Path) -> Iterator[Stored | None]:
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
            raise Damaged("It is not a ROS 1 bag.")
        connections = _ros1_connections(file)
        for record in chain(connections, _ros1_records(file)):
            if record is None:
                yield None
                continue
            header, data = record
            kind = header.get_uint8("op")
            if kind == ros1.RecordType.MSGDATA:
                channel = channels.get(header.get_uint32("conn"))
                yield (channel, header.get_time("time"), data) if channel else None
            elif kind == ros1.RecordType.CONNECTION:
                fields = ros1.Header.read(BytesIO(struct.pack("<I", len(data)) + data))
                channels[header.get_uint32("conn")] = Channel(
                    ros1.normalize(header.get_string("topic")),
                    normalize_msgtype(fields.get_string("type")),
                    True,
                    fields.get_string("message_definition"),
                )
    if not connections:  # A bag ends with its index.
        raise EOFError


def _mcap_definitions(file: BinaryIO) -> list[mcap.McapRecord]:
    """The summary's copies, if it can be read: the first ones may lie in a damaged chunk."""
    found: list[mcap.McapRecord] = []
    with suppress(Damaged), parsing():
        if summary := SeekingReader(file, record_size_limit=_end(file)).get_summary():
            found = [*summary.schemas.values(), *summary.channels.values()]
    file.seek(0)
    return found


def _mcap_chunk(chunk: mcap.Chunk) -> list[mcap.McapRecord] | list[None]:
    try:
        with parsing():
            return breakup_chunk(chunk, validate_crc=True)
    except Damaged:
        return [None]


def _mcap_records(file: BinaryIO) -> Iterator[mcap.McapRecord | None]:
    """With chunks opened. Of an uncompressed chunk that is cut short, the whole records count."""
    start, end = 0, _end(file)
    try:
        for record in StreamReader(file, emit_chunks=True, record_size_limit=end).records:
            start = file.tell()
            yield from _mcap_chunk(record) if isinstance(record, mcap.Chunk) else [record]
    except (McapError, struct.error):
        file.seek(start)
        opcode, compression_length = _unpack("<B36xI8x", file)
        if opcode != Opcode.CHUNK or compression_length:
            raise
        yield from StreamReader(file, skip_magic=True, record_size_limit=end).records


def _known(table: Mapping[Key, Value], key: Key) -> Value:
    """What a record refers to. In a damaged file it may refer to anything."""
    if key not in table:
        raise Damaged(f"A record refers to {key!r}, which the file does not define.")
    return table[key]


def _ros1_connections(file: BinaryIO) -> list[Ros1Record | None]:
    """The index's copies, if it can be read: the first ones may lie in a damaged chunk."""
    start = file.tell()
    found: list[Ros1Record | None] = []
    with suppress(Damaged), parsing():
        if 0 < (place := ros1.Header.read(file).get_uint64("index_pos")) < _end(file):
            file.seek(place)
            for record in _ros1_records(file):
                if not record or record[0].get_uint8("op") != ros1.RecordType.CONNECTION:
                    break
                found.append(record)
    file.seek(start)
    return found


def _ros1_records(source: BinaryIO) -> Iterator[Ros1Record | None]:
    end = _end(source)
    while source.tell() < end:
        header, (size,) = ros1.Header.read(source), _unpack("<I", source)
        if header.get_uint8("op") != ros1.RecordType.CHUNK:
            yield header, _read(source, size, end)
            continue
        compression = header.get_string("compression")
        if compression == "none" and not 0 < size <= end - source.tell():
            continue  # It was never closed, or is cut short. Its whole records count.
        packed = _read(source, size, end)
        try:
            with parsing():
                yield from _ros1_records(BytesIO(_known(ros1.decompressors, compression)(packed)))
        except (Damaged, RuntimeError, ValueError):  # The last two are lz4's and bz2's.
            yield None


def _end(source: BinaryIO) -> int:
    position, end = source.tell(), source.seek(0, SEEK_END)
    source.seek(position)
    return end


def _read(source: BinaryIO, size: int, end: int) -> bytes:
    if source.tell() + size > end:
        raise EOFError
    return source.read(size)


def _unpack(layout: str, source: BinaryIO) -> tuple[int, ...]:
    return struct.unpack(layout, source.read(struct.calcsize(layout)))
