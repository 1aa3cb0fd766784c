"""The topics that the node publishes for one pair."""

import time
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions

from ..stream.outputs import LABEL_INFO, LABEL_INFO_TYPE, TOPICS, Outputs
from ..stream.pipeline import Result
from ..stream.settings import in_pair
from .messages import message_type

_DEPTH = 5


class Publishers:
    def __init__(self, node: Node, pair: str) -> None:
        self._node = node
        self._publishers: dict[str, Any] = {}
        for topic, kind in TOPICS.items():
            self._publishers[topic] = node.create_publisher(
                message_type(kind),
                in_pair(pair, f"segmentation/{topic}"),
                _DEPTH,
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            )
        self._label_info = _label_info_publisher(node, pair)

    def announce(self, outputs: Outputs) -> None:
        """Says what the ids in the masks from now on mean."""
        if self._label_info:
            self._label_info.publish(outputs.label_info(self._node.get_clock().now().nanoseconds))

    def publish(self, outputs: Outputs, result: Result) -> None:
        """Each message is made only while someone listens."""
        wanted = [t for t, each in self._publishers.items() if each.get_subscription_count()]
        for topic, message in outputs.messages(result, wanted, time.monotonic_ns):
            self._publishers[topic].publish(message)

    def close(self) -> None:
        for publisher in filter(None, [*self._publishers.values(), self._label_info]):
            self._node.destroy_publisher(publisher)


def _label_info_publisher(node: Node, pair: str) -> Any:
    try:
        kind = message_type(LABEL_INFO_TYPE)
    except ImportError:
        node.get_logger().warning(
            "vision_msgs is not installed, so there is no segmentation/label_info. "
            "Nav2 needs it: install ros-$ROS_DISTRO-vision-msgs.",
            once=True,
        )
        return None
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    return node.create_publisher(kind, in_pair(pair, f"segmentation/{LABEL_INFO}"), latched)
