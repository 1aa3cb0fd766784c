"""A topic as one file of a bag stores it, whatever that file's format."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"


@dataclass(frozen=True)
class Channel:
    topic: str
    msgtype: str
    is_ros1: bool
    definition: str = field(default="", compare=False)
    """Empty where the bag embeds none."""
    qos: tuple[Any, ...] = field(default=(), compare=False)


Stored = tuple[Channel, int, bytes]
"""A message's channel, the time it was recorded in nanoseconds, and its serialised form."""


@cache
def standard_types(is_ros1: bool = False) -> Typestore:
    """Images are the same in every release, so reading them needs no embedded definition."""
    return get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
