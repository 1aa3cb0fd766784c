"""Reads bag files front to back, for those that rosbags refuses because their index is lost.

Each scan yields the whole messages before the damage, and then raises whatever it meets there.
"""

import sqlite3
import struct
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import BinaryIO, TypeVar

from mcap import records as mcap
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2.metadata import parse_qos
from rosbags.typesys.msg import normalize_msgtype

from .channel import Channel, Stored
from .damage import Damaged

Key = TypeVar("Key")
Value = TypeVar("Value")


def scan_mcap(path: Path) -> Iterator[Stored]:
    schemas: dict[int, tuple[str, str]] = {0: ("", "")}
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        for record in _mcap_records(file):
            if isinstance(record, mcap.DataEnd):
                return
            if isinstance(record, mcap.Message):
                yield _known(channels, record.channel_id), record.log_time, record.data
            elif isinstance(record, mcap.Schema):
                definition = record.data.decode(errors="replace")
                schemas[record.id] = normalize_msgtype(record.name), definition
            elif isinstance(record, mcap.Channel):
                msgtype, definition = _known(schemas, record.schema_id)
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


def scan_ros1(path: Path) -> Iterator[Stored]:
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
            raise Damaged("It is not a ROS 1 bag.")
        for header, data in _ros1_records(file):
            kind = header.get_uint8("op")
            if kind == ros1.RecordType.MSGDATA:
                yield _known(channels, header.get_uint32("conn")), header.get_time("time"), data
            elif kind == ros1.RecordType.CONNECTION:
                fields = ros1.Header.read(BytesIO(struct.pack("<I", len(data)) + data))
                channels[header.get_uint32("conn")] = Channel(
                    header.get_string("topic"),
                    normalize_msgtype(fields.get_string("type")),
                    True,
                    fields.get_string("message_definition"),
                )
    raise EOFError


def _mcap_records(file: BinaryIO) -> Iterator[mcap.McapRecord]:
    """With chunks opened. Of an uncompressed chunk that is cut short, the whole records count."""
    start, end = 0, _end(file)
    try:
        for record in StreamReader(file, emit_chunks=True, record_size_limit=end).records:
            start = file.tell()
            yield from breakup_chunk(record) if isinstance(record, mcap.Chunk) else [record]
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


def _ros1_records(source: BinaryIO) -> Iterator[tuple[ros1.Header, bytes]]:
    end = _end(source)
    while source.tell() < end:
        header, (size,) = ros1.Header.read(source), _unpack("<I", source)
        if header.get_uint8("op") != ros1.RecordType.CHUNK:
            yield header, _read(source, size, end)
        elif (compression := header.get_string("compression")) != "none":
            plain = _known(ros1.decompressors, compression)(_read(source, size, end))
            yield from _ros1_records(BytesIO(plain))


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
