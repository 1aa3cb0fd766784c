"""A topic as one file of a bag stores it, whatever that file's format."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
HEADER = "std_msgs/msg/Header"
_TF = "tf2_msgs/msg/TFMessage"
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
THEORA_PACKET = "theora_image_transport/msg/Packet"

VIDEO_TYPES = {
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format"
    ),
    FFMPEG_PACKET: (
        "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, "
        "uint8 flags, bool is_bigendian, uint8[] data"
    ),
    THEORA_PACKET: (
        "std_msgs/Header header, uint8[] data, int32 b_o_s, int32 e_o_s, int64 granulepos, "
        "int64 packetno"
    ),
}
"""Their fields, since Humble's bags embed no definitions."""
_LABEL_TYPES = {
    "vision_msgs/msg/VisionClass": "uint16 class_id, string class_name",
    "vision_msgs/msg/LabelInfo": (
        "std_msgs/Header header, vision_msgs/VisionClass[] class_map, float32 threshold"
    ),
}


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
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, fields in (VIDEO_TYPES | _LABEL_TYPES).items():
        types.register(get_types_from_msg(fields.replace(", ", "\n"), name))
    if _TF not in types.fielddefs:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", _TF))
    return types
