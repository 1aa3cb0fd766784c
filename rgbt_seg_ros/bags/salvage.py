"""Reads bag files front to back, for those that rosbags refuses because their index is lost.

Each scan yields the whole messages before the damage, and then raises whatever it meets there.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2 import storage_mcap as mcap
from rosbags.rosbag2.metadata import parse_qos
from rosbags.typesys.msg import normalize_msgtype

from .channel import Channel, Stored

_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 0x03, 0x04, 0x05, 0x06, 0x0F


def scan_mcap(path: Path) -> Iterator[Stored]:
    schemas: dict[int, tuple[str, str]] = {0: ("", "")}
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        if file.read(8) != b"\x89MCAP0\r\n":
            raise ValueError("it is not an MCAP file")
        for opcode, body in _mcap_records(file):
            if opcode == _DATA_END:
                return
            if opcode == _MESSAGE:
                number, _, log_time_ns, _ = _unpack("<HIQQ", body)
                yield channels[number], log_time_ns, body.read()
            elif opcode == _SCHEMA:
                (number,) = _unpack("<H", body)
                name, _, definition = (mcap.read_string(body) for _ in range(3))
                schemas[number] = normalize_msgtype(name), definition
            elif opcode == _CHANNEL:
                number, schema = _unpack("<HH", body)
                topic, encoding = mcap.read_string(body), mcap.read_string(body)
                msgtype, definition = schemas[schema]
                qos = tuple(mcap.get_qos(mcap.read_bytes(body)))
                channels[number] = Channel(topic, msgtype, encoding == "ros1", definition, qos)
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
            yield channels[number], log_time_ns, data


def scan_ros1(path: Path) -> Iterator[Stored]:
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
            raise ValueError("it is not a ROS 1 bag")
        for header, data in _ros1_records(file):
            kind = header.get_uint8("op")
            if kind == ros1.RecordType.MSGDATA:
                yield channels[header.get_uint32("conn")], header.get_time("time"), data
            elif kind == ros1.RecordType.CONNECTION:
                fields = ros1.Header.read(BytesIO(struct.pack("<I", len(data)) + data))
                channels[header.get_uint32("conn")] = Channel(
                    header.get_string("topic"),
                    normalize_msgtype(fields.get_string("type")),
                    True,
                    fields.get_string("message_definition"),
                )
    raise EOFError


def _mcap_records(source: BinaryIO) -> Iterator[tuple[int, BinaryIO]]:
    """With chunks opened. Of an uncompressed chunk that is cut short, the whole records count."""
    end = _end(source)
    while source.tell() < end:
        opcode, size = _unpack("<BQ", source)
        if opcode != _CHUNK:
            if not opcode:  # The zeros that a file system leaves where data never arrived.
                raise EOFError
            yield opcode, BytesIO(_read(source, size, end))
            continue
        _, _, plain_size, checksum = _unpack("<QQQI", source)
        compression, (size,) = mcap.read_string(source), _unpack("<Q", source)
        if compression:  # Otherwise its records simply follow.
            plain = mcap.decompress(_read(source, size, end), compression, plain_size, checksum)
            yield from _mcap_records(BytesIO(plain))


def _ros1_records(source: BinaryIO) -> Iterator[tuple[ros1.Header, bytes]]:
    end = _end(source)
    while source.tell() < end:
        header, (size,) = ros1.Header.read(source), _unpack("<I", source)
        if header.get_uint8("op") != ros1.RecordType.CHUNK:
            yield header, _read(source, size, end)
        elif (compression := header.get_string("compression")) != "none":
            plain = ros1.decompressors[compression](_read(source, size, end))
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
