"""Arrays and numbers to ROS messages."""

from collections.abc import Mapping

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from ..core.units import SECOND
from ..sensors.messages import image_fields

STATUS_SUFFIX = ": segmentation"


def header(stamp_ns: int, frame_id: str = "") -> Header:
    sec, nanosec = divmod(stamp_ns, SECOND)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def image_message(pixels: np.ndarray, header: Header, encoding: str | None = None) -> Image:
    """With no row padding. By default three channels are rgb8."""
    fields = image_fields(pixels, encoding)
    data, message = fields.pop("data"), Image(header=header, **fields)
    # Assigning to `data` would check every byte in Python.
    message.data.frombytes(data.data)
    return message


def jpeg_message(rgb: np.ndarray, header: Header, quality: int) -> CompressedImage:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    message = CompressedImage(header=header, format="rgb8; jpeg compressed bgr8")
    message.data.frombytes(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].data)
    return message


def status_message(
    node_name: str, level: int, text: str, values: Mapping[str, object]
) -> DiagnosticStatus:
    return DiagnosticStatus(
        level=bytes([level]),
        name=node_name + STATUS_SUFFIX,
        message=text,
        hardware_id=node_name,
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )


def values_of(status: DiagnosticStatus) -> dict[str, str]:
    return {entry.key: entry.value for entry in status.values}
