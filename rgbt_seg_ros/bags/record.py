"""One message of a bag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import shortened
from ..sensors.message_maker import MessageMaker
from .channel import Channel, standard_types
from .damage import Damaged, parsing
from .storage import uncompressed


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

    def originals(self) -> tuple["Record", ...]:
        """What a copy of the bag must hold for it."""
        return (self,)

    def message(self) -> Any:
        """For the standard types. An image's `data` is a view of the record."""
        types = standard_types(self.channel.is_ros1)
        deserialise = types.deserialize_ros1 if self.channel.is_ros1 else types.deserialize_cdr
        try:
            with parsing():
                return deserialise(self.serialised(), self.channel.msgtype)
        except Damaged as error:
            raise Damaged(
                f"A message on {self.topic} is damaged: its {len(self.stored)} bytes do not parse "
                f"as {self.channel.msgtype} ({shortened(str(error.__cause__), 160)})."
            ) from error


@dataclass(frozen=True)
class Translated(Record):
    """Stands for stored messages that are not of an ordinary kind, such as a video's packets."""

    sources: tuple[Record, ...]
    translate: Callable[[], Any]

    def originals(self) -> tuple[Record, ...]:
        return self.sources

    def message(self) -> Any:
        return self.translate()


def record_of(topic: str, message: Any, log_time_ns: int) -> Record:
    """A ROS 2 message of one of rosbags' standard types, as if it had been recorded."""
    data = standard_types().serialize_cdr(message, message.__msgtype__)
    return Record(Channel(topic, message.__msgtype__, False), log_time_ns, bytes(data))


def _new(kind: str, /, **fields: Any) -> Any:
    return standard_types().types[kind](**fields)


STORED_MESSAGES = MessageMaker(_new)
"""In rosbags' own types."""
stored_header = STORED_MESSAGES.header


def stored_image(
    image: np.ndarray, stamp_ns: int, frame_id: str, encoding: str | None = None
) -> Any:
    return STORED_MESSAGES.image(image, stored_header(stamp_ns, frame_id), encoding)
