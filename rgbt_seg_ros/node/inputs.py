"""A camera subscription that follows its publisher's transport and reliability."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import SubscriptionEventCallbacks
from sensor_msgs.msg import CompressedImage, Image

from ..settings import Settings

IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}

_DEPTH = 5
_REFRESHES_WHILE_FLOWING = 10
"""Asking the graph holds up frames, so only one refresh in so many does while they come."""


@dataclass(frozen=True)
class Source:
    topic: str
    message_type: type
    reliability: ReliabilityPolicy


def candidate_topics(node: Node, topic: str, kind: str, transport: str) -> list[str]:
    """The full names under which a camera may publish, the preferred first."""
    compressed = ["/compressedDepth", "/compressed"] if kind == "depth" else ["/compressed"]
    suffixes = {"auto": ["", *compressed], "raw": [""], "compressed": compressed}[transport]
    base, names = node.resolve_topic_name(topic), []
    for suffix in suffixes:
        # As in image_transport, remapping the base topic moves those under it too.
        own = node.resolve_topic_name(topic + suffix)
        remapped = own != node.resolve_topic_name(topic + suffix, only_expand=True)
        names.append(own if remapped else base.removesuffix(suffix) + suffix)
    return names


def find_source(node: Node, topics: list[str]) -> Source | None:
    """The first topic with an image publisher, and the reliability that all of them offer."""
    for topic in topics:
        found = [p for p in node.get_publishers_info_by_topic(topic) if p.topic_type in IMAGE_TYPES]
        if found:
            reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in found)
            reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            return Source(topic, IMAGE_TYPES[found[0].topic_type], reliability)
    return None


class Input:
    """`kind` is rgb, thermal or depth. Call `refresh` several times a second."""

    def __init__(
        self,
        node: Node,
        kind: str,
        settings: Settings,
        deliver: Callable[[Any], None],
        topic: str | None = None,
    ) -> None:
        self.kind = kind
        self._node, self._deliver = node, deliver
        transport = settings.rgb_transport if kind == "rgb" else settings.aux_transport
        self._topics = candidate_topics(node, topic or f"{kind}/image", kind, transport)
        self._flowing, self._refreshes = False, 0
        found = find_source(node, self._topics)
        self.has_publisher = found is not None
        # Listening before a publisher appears catches the first frames of a bag.
        first = self._topics[0]
        message_type = CompressedImage if "/compressed" in first else Image
        self._subscribe(found or Source(first, message_type, ReliabilityPolicy.RELIABLE))

    def refresh(self) -> None:
        flowing, self._flowing = self._flowing, False
        self._refreshes += 1
        if flowing and self._refreshes % _REFRESHES_WHILE_FLOWING:
            self.has_publisher = True
            return
        found = find_source(self._node, self._topics)
        self.has_publisher = found is not None
        if found and found != self.source:
            self.close()
            self._subscribe(found)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _subscribe(self, source: Source) -> None:
        self.source = source
        policies = [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY]
        # Declared by default, this parameter would pin the first publisher's reliability.
        pinned = self._node.has_parameter(f"qos_overrides.{source.topic}.subscription.reliability")
        if pinned:
            policies.append(QoSPolicyKind.RELIABILITY)
        self._subscription = self._node.create_subscription(
            source.message_type,
            source.topic,
            self._receive,
            QoSProfile(depth=_DEPTH, reliability=source.reliability),
            qos_overriding_options=QoSOverridingOptions(policies),
            # rclpy's warning of a mismatch is only true where we may not adapt.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=pinned),
        )

    def _receive(self, message: Any) -> None:
        self._flowing = True
        self._deliver(message)
