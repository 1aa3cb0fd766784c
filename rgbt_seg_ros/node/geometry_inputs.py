"""Subscriptions to each camera's CameraInfo, and to `/tf_static`."""

from collections.abc import Iterator, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo

from ..rigs.camera_info import info_topic
from ..rigs.transforms import TF_STATIC
from ..stream.pairing import Sensor
from ..stream.rig_sources import RigSources
from .inputs import Input, polled_subscription

_LATCHED = {
    "reliability": ReliabilityPolicy.RELIABLE,
    "durability": DurabilityPolicy.TRANSIENT_LOCAL,
}
_STATIC_PUBLISHERS = 100
"""As in tf2's own listener."""


class GeometryInputs:
    """They wake no thread. Once a CameraInfo has come, only one a second is read."""

    def __init__(self, node: Node, cameras: Mapping[Sensor, Input], sources: RigSources) -> None:
        self._node, self._cameras, self._sources = node, cameras, sources
        self._infos: dict[Sensor, Any] = {}
        self._latched: dict[Sensor, bool] = {}
        self._due: set[Sensor] = set()
        self._transforms = _subscribe_to_transforms(node)
        self.refresh()

    def refresh(self) -> None:
        """Best effort suits any publisher, but would miss a message that was latched."""
        for sensor, camera in self._cameras.items():
            topic = info_topic(camera.source.topic)
            offers = [p.qos_profile for p in self._node.get_publishers_info_by_topic(topic)]
            latched = bool(offers) and all(
                getattr(qos, name) == policy for qos in offers for name, policy in _LATCHED.items()
            )
            known = self._infos.get(sensor)
            if not known or (known.topic_name, self._latched[sensor]) != (topic, latched):
                if known:
                    self._node.destroy_subscription(known)
                policies = _LATCHED if latched else {"reliability": ReliabilityPolicy.BEST_EFFORT}
                qos = QoSProfile(depth=1, **policies)
                self._infos[sensor] = polled_subscription(self._node, CameraInfo, topic, qos)
                self._latched[sensor] = latched
            self._due.add(sensor)

    def poll(self) -> None:
        for sensor in list(self._due):
            for message in _waiting(self._infos[sensor]):
                self._sources.add_camera_info(sensor, message, self._cameras[sensor].source.topic)
                self._due.discard(sensor)
        for message in _waiting(self._transforms) if self._transforms else ():
            self._sources.add_transforms(message)

    def close(self) -> None:
        for subscription in filter(None, [*self._infos.values(), self._transforms]):
            self._node.destroy_subscription(subscription)


def _subscribe_to_transforms(node: Node) -> Any:
    try:
        from tf2_msgs.msg import TFMessage
    except ImportError:
        node.get_logger().info(
            "tf2_msgs is not installed, so /tf_static is not read: install "
            "ros-$ROS_DISTRO-tf2-msgs.",
            once=True,
        )
        return None
    qos = QoSProfile(depth=_STATIC_PUBLISHERS, **_LATCHED)
    return polled_subscription(node, TFMessage, TF_STATIC, qos)


def _waiting(subscription: Any) -> Iterator[Any]:
    while taken := subscription.handle.take_message(subscription.msg_type, False):
        yield taken[0]
