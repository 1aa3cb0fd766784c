"""Arrays and numbers to messages, of rclpy's types or of a bag's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..core.units import SECOND
from .messages import image_fields


@dataclass(frozen=True)
class MessageMaker:
    new: Callable[..., Any]
    """Takes a type, such as `std_msgs/msg/Header`, and every one of its fields by name."""

    def header(self, stamp_ns: int, frame_id: str = "") -> Any:
        sec, nanosec = divmod(stamp_ns, SECOND)
        stamp = self.new("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
        return self.new("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)

    def image(self, pixels: np.ndarray, header: Any, encoding: str | None = None) -> Any:
        """With no row padding. By default three channels are rgb8."""
        return self.new("sensor_msgs/msg/Image", header=header, **image_fields(pixels, encoding))

    def jpeg(self, rgb: np.ndarray, header: Any, quality: int) -> Any:
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return self._compressed(data, header, "rgb8; jpeg compressed bgr8")

    def png(self, labels: np.ndarray, header: Any) -> Any:
        data = cv2.imencode(".png", labels)[1]
        return self._compressed(data, header, "mono8; png compressed mono8")

    def diagnostics(
        self,
        header: Any,
        name: str,
        hardware_id: str,
        level: int,
        text: str,
        values: Mapping[str, object],
    ) -> Any:
        """A DiagnosticArray that holds one status."""
        entries = [
            self.new("diagnostic_msgs/msg/KeyValue", key=key, value=str(value))
            for key, value in values.items()
        ]
        status = self.new(
            "diagnostic_msgs/msg/DiagnosticStatus",
            level=int(level),
            name=name,
            message=text,
            hardware_id=hardware_id,
            values=entries,
        )
        return self.new("diagnostic_msgs/msg/DiagnosticArray", header=header, status=[status])

    def _compressed(self, data: np.ndarray, header: Any, form: str) -> Any:
        kind = "sensor_msgs/msg/CompressedImage"
        return self.new(kind, header=header, format=form, data=data.ravel())
