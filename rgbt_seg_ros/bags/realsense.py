"""Makes a bag from the RealSense SDK's recorder look like one from a ROS driver.

The recorder writes ROS 1 bags in a dialect of its own. It appends the depth unit to every Image,
gives all streams one `frame_id`, and stores each stream's calibration once, on topics of its own.
"""

import re
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import UnusableFrame
from ..rigs.poses import rotation_matrix
from ..sensors.messages import stamp_ns_of, stored_pixels
from .channel import IMAGE, standard_types
from .damage import Damaged
from .record import Record, record_of, stored_header, stored_image

STREAM = re.compile(r"(/?device_\d+/sensor_\d+)/(\w+)/(image/data|info/camera_info|tf/\d+)")
_DEPTH_UNITS = re.compile(r"(/?device_\d+/sensor_\d+)/option/Depth.Units/value")
_TRAILER = struct.Struct("<f")
_MILLIMETRE = 0.001

Read = Callable[[Collection[str]], Iterator[Record]]


class RealSense:
    """Any other bag has no such topics, and its images pass unchanged."""

    def __init__(self, topics: Collection[str], read: Read) -> None:
        self.image_topics = [t for t in topics if STREAM.fullmatch(t) and t.endswith("/data")]
        self.calibration: dict[str, Any] = {}
        """By the topic that a driver would use: each stream's CameraInfo, and `/tf_static`."""
        self._units_m: dict[str, float] = {}
        """By sensor. Older recorders store the unit only as an option."""
        transforms = {}
        known = [t for t in topics if STREAM.fullmatch(t) or _DEPTH_UNITS.fullmatch(t)]
        for record in read(set(known) - set(self.image_topics)):
            with suppress(Damaged):
                message = record.message()
                if not (stream := STREAM.fullmatch(record.topic)):
                    self._units_m.setdefault(record.topic.partition("/option")[0], message.data)
                elif stream[3].startswith("tf"):
                    transforms[_frame_id(stream)] = _transform(stream, message)
                else:
                    topic = f"{stream[1]}/{stream[2]}/image/camera_info"
                    self.calibration[topic] = _camera_info(stream, message)
        if transforms:
            types: Any = standard_types().types
            tree = types["tf2_msgs/msg/TFMessage"](list(transforms.values()))
            self.calibration["/tf_static"] = tree
        self.calibration = {t: found for t, found in self.calibration.items() if t not in topics}

    def ordinary(self, record: Record) -> Record:
        """An Image with its own `frame_id`, and depth in millimetres or in float metres."""
        stream = STREAM.fullmatch(record.topic)
        if record.channel.msgtype != IMAGE or not (stream or record.channel.is_ros1):
            return record
        try:
            image, unit_m = _without_trailer(record)
            if unit_m is None and not stream:
                return record
            frame_id = _frame_id(stream) if stream else image.header.frame_id
            if stream and stream[2].startswith("Depth"):
                unit_m = unit_m or self._units_m.get(stream[1])
            image = replace(image, header=stored_header(stamp_ns_of(image), frame_id))
            image = replace(image, encoding=image.encoding.replace("YUYV", "yuyv"))
            if unit_m and image.encoding == "mono16" and not np.isclose(unit_m, _MILLIMETRE):
                depth_m = np.multiply(stored_pixels(image)[0], unit_m, dtype=np.float32)
                depth_m[depth_m == 0] = np.nan
                image = stored_image(depth_m, stamp_ns_of(image), frame_id)
        except UnusableFrame:
            return record  # Its reader meets the same fault, and reports it.
        return record_of(record.topic, image, record.log_time_ns)


def _without_trailer(record: Record) -> tuple[Any, float | None]:
    """The Image, and the metres in a unit: 0 for colour, and None from an older recorder."""
    try:
        return record.message(), None
    except Damaged:
        image = replace(record, stored=record.stored[: -_TRAILER.size]).message()
        (unit_m,) = _TRAILER.unpack(record.stored[-_TRAILER.size :])
        return image, unit_m if 1e-7 < unit_m <= 1 else 0.0


def _frame_id(stream: re.Match[str], name: str | None = None) -> str:
    device = stream[1].strip("/").partition("/")[0]
    return f"{device}_{name or stream[2]}"


def _camera_info(stream: re.Match[str], info: Any) -> Any:
    """The recorder leaves R and P zero, and names lens models as the SDK does."""
    types: Any = standard_types().types
    # A bag that was converted to ROS 2 spells them in lower case.
    d, k = (info.D, info.K) if hasattr(info, "K") else (info.d, info.k)
    is_fisheye = "kannala" in info.distortion_model.lower()
    return types["sensor_msgs/msg/CameraInfo"](
        header=stored_header(0, _frame_id(stream)),
        height=info.height,
        width=info.width,
        distortion_model="equidistant" if is_fisheye else "plumb_bob",
        d=d[:4] if is_fisheye else d,
        k=k,
        r=np.eye(3).ravel(),
        p=(k.reshape(3, 3) @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False),
    )


def _transform(stream: re.Match[str], stored: Any) -> Any:
    """The recorder's moves points from a reference into the stream. TF's goes the other way."""
    types: Any = standard_types().types
    turn, shift = stored.rotation, stored.translation
    back = (-turn.x, -turn.y, -turn.z, turn.w)
    origin = -rotation_matrix(np.array(back)) @ (shift.x, shift.y, shift.z)
    reference = _frame_id(stream, stream[3].replace("tf/", "reference_"))
    pose = types["geometry_msgs/msg/Transform"](
        types["geometry_msgs/msg/Vector3"](*origin), types["geometry_msgs/msg/Quaternion"](*back)
    )
    stamped = types["geometry_msgs/msg/TransformStamped"]
    return stamped(stored_header(0, reference), _frame_id(stream), pose)
