"""The topics that the node publishes."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from ..consumers.autoware import AutowareMap, run_lengths
from ..inference.segmenter import Segmenter
from ..models.card import ModelCard
from ..rigs.warping import blend
from ..sensors.geometry import size_of
from ..stream.pipeline import Result
from ..stream.settings import Settings
from .messages import header, image_message, jpeg_message, status_message

TOPICS = {
    "mask": Image,
    "confidence": Image,
    "status": DiagnosticArray,
    "autoware_mask": Image,
    "color": Image,
    "overlay": Image,
    "overlay/compressed": CompressedImage,
    "registration": Image,
}
"""Under `segmentation/`, in the order of sending: what a vehicle waits for goes first."""

_DEPTH = 5


class Publishers:
    def __init__(self, node: Node, settings: Settings, card: ModelCard) -> None:
        self._node, self.card, self._jpeg_quality = node, card, settings.jpeg_quality
        self._name = node.get_fully_qualified_name()
        self._autoware = AutowareMap(
            card.classes, settings.autoware_classes, settings.autoware_min_confidence
        )
        node.get_logger().info(f"Autoware classes: {self._autoware}.")
        self._publishers: dict[str, Any] = {}
        for topic, kind in TOPICS.items():
            self._publishers[topic] = node.create_publisher(
                kind,
                f"segmentation/{topic}",
                _DEPTH,
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            )
        self._publish_label_info()

    def publish(self, segmenter: Segmenter, result: Result) -> None:
        """Each message is made only while someone listens."""
        segmentation, stamped = result.segmentation, header(result.stamp_ns, result.frame_id)
        overlay = cache(segmentation.overlay)
        makers: dict[str, Callable[[], Any]] = {
            "mask": lambda: image_message(segmentation.labels, stamped),
            "confidence": lambda: image_message(segmentation.confidence, stamped),
            "status": lambda: self._status(result, stamped),
            "autoware_mask": lambda: self._autoware_mask(result, stamped),
            "color": lambda: image_message(segmentation.color(), stamped),
            "overlay": lambda: image_message(overlay(), stamped),
            "overlay/compressed": lambda: jpeg_message(overlay(), stamped, self._jpeg_quality),
            "registration": lambda: _registration(segmenter, result, stamped),
        }
        for topic, make in makers.items():
            publisher = self._publishers[topic]
            if publisher.get_subscription_count() and (message := make()) is not None:
                publisher.publish(message)

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _status(self, result: Result, stamped: Header) -> DiagnosticArray:
        values = result.status(time.monotonic_ns())
        status = status_message(self._name, result.level, values["sensors"], values)
        return DiagnosticArray(header=stamped, status=[status])

    def _autoware_mask(self, result: Result, stamped: Header) -> Image:
        segmentation = result.segmentation
        ids = self._autoware.ids(segmentation.labels, segmentation.confidence, result.fused)
        width, height = size_of(ids)
        message = Image(header=stamped, height=height, width=width, encoding="mono8", step=width)
        message.data.frombytes(run_lengths(ids))
        return message

    def _publish_label_info(self) -> None:
        try:
            from vision_msgs.msg import LabelInfo, VisionClass
        except ImportError:
            self._node.get_logger().warning(
                "vision_msgs is not installed, so there is no segmentation/label_info. "
                "Nav2 needs it: install ros-$ROS_DISTRO-vision-msgs.",
                once=True,
            )
            return
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        publisher = self._node.create_publisher(LabelInfo, "segmentation/label_info", latched)
        self._publishers["label_info"] = publisher
        classes = enumerate(self.card.classes)
        publisher.publish(
            LabelInfo(
                header=header(self._node.get_clock().now().nanoseconds),
                class_map=[VisionClass(class_id=i, class_name=name) for i, name in classes],
            )
        )


def _registration(segmenter: Segmenter, result: Result, stamped: Header) -> Image | None:
    views = result.views
    if not (result.fused and views.aux):
        return None
    rgb, aux = result.segmentation.picture, views.aux
    registered, _ = segmenter.preprocessor.register(aux.pixels, views.size, aux.gain, views.rig)
    return image_message(blend(rgb, registered), stamped)
