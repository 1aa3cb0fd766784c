"""Writes ROS 2 bags: MCAP in zstd chunks, with the metadata that Humble and Jazzy both read."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import (
    Stores,
    get_types_from_idl,
    get_types_from_msg,
    get_typestore,
)
from rosbags.typesys.store import Typestore

from ..core.errors import UserError
from ..core.files import writing
from .channel import HEADER, Channel, standard_types
from .damage import parsing
from .record import Record, stored_image
from .storage import is_storage

log = logging.getLogger(__name__)

_UNSET = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    """If a write fails, the bag gets no index. `open_bag` still reads the chunks before it."""

    def __init__(self, path: Path, notes: Mapping[str, str] | None = None) -> None:
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        for key, value in {"written_by": "rgbt-seg", **(notes or {})}.items():
            self._writer.set_custom_data(key, value)
        self._path = path
        with writing(path):
            self._writer.open()
        self._connections: dict[tuple[str, str], tuple[Any, Typestore]] = {}
        self._is_torn = False

    def write_image(
        self,
        topic: str,
        image: np.ndarray,
        stamp_ns: int,
        frame_id: str = "camera",
        log_time_ns: int | None = None,
    ) -> None:
        """RGB or one plane. It counts as recorded at its stamp, unless `log_time_ns` is given."""
        message = stored_image(image, stamp_ns, frame_id)
        self.write(topic, message, stamp_ns if log_time_ns is None else log_time_ns)

    def write(self, topic: str, message: Any, log_time_ns: int, latched: bool = False) -> None:
        """A message of one of rosbags' standard types."""
        channel = Channel(topic, message.__msgtype__, False, qos=(_LATCHED,) if latched else ())
        connection, types = self._connection(channel, True)
        self._write(connection, log_time_ns, types.serialize_cdr(message, message.__msgtype__))

    def copy(self, record: Record) -> None:
        """A message of any type from another bag."""
        for original in record.originals():
            self._copy(original)

    def _copy(self, record: Record) -> None:
        channel = record.channel
        with parsing(f"A message on {record.topic}, or its definition, is damaged."):
            connection, types = self._connection(channel, False)
            data = record.serialised()
            converted = types.ros1_to_cdr(data, channel.msgtype) if channel.is_ros1 else data
        self._write(connection, record.log_time_ns, converted)

    def end_chunk(self) -> None:
        storage = cast(Any, self._writer.storage)
        if storage.chunk.bio.tell():
            with self._writing():
                storage.close_chunk()

    def __enter__(self) -> "BagWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with writing(self._path):
            if self._is_torn:
                self._writer.abort()
            else:
                self._writer.close()

    def _connection(self, channel: Channel, is_standard: bool) -> tuple[Any, Typestore]:
        key = channel.topic, channel.msgtype
        if key not in self._connections:
            types = standard_types() if is_standard else _types_of(channel)
            connection = self._writer.add_connection(
                *key, typestore=types, offered_qos_profiles=channel.qos
            )
            self._connections[key] = connection, types
        return self._connections[key]

    def _write(self, connection: Any, log_time_ns: int, data: bytes | memoryview) -> None:
        with self._writing():
            self._writer.write(connection, log_time_ns, data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._is_torn = True
        with writing(self._path):
            yield
        self._is_torn = False


def refuse_unless_bag(path: Path) -> None:
    """Even when asked to overwrite, nothing but a ROS 2 bag's own files is deleted."""
    if path.exists() and not (
        path.is_dir() and all(is_storage(f) or f.name == "metadata.yaml" for f in path.iterdir())
    ):
        raise UserError(f"{path} is not a ROS 2 bag's folder, so it will not be replaced.")


def _types_of(channel: Channel) -> Typestore:
    """The ROS 2 definition of a channel's type."""
    standard, definition = standard_types(), channel.definition
    # ROS 1 spells some sensor fields in capitals, but lays them out alike.
    same_as_standard = not definition or (channel.is_ros1 and channel.msgtype.startswith("sensor_"))
    if same_as_standard and channel.msgtype in standard.fielddefs:
        return standard
    if not definition:
        log.warning("The bag does not define %s, so viewers cannot show it.", channel.msgtype)
    types = get_typestore(Stores.EMPTY)
    parts = definition.split("=" * 80 + "\nIDL: ")[1:]
    found = {} if parts else get_types_from_msg(definition, channel.msgtype)
    for part in parts:
        found |= get_types_from_idl(part.partition("\n")[2])
    types.register(found | {HEADER: standard.fielddefs[HEADER]})
    return types
