"""Camera subscriptions that follow their publishers' transport and reliability."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.exceptions import NameValidationException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CompressedImage, Image

from ..core.errors import UserError
from ..core.modalities import MODALITIES
from ..core.units import MS, SECOND
from ..rigs.camera_info import base_topic
from ..stream.pairing import Sensor
from ..stream.settings import Settings
from .log import start_thread

IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}

_TRANSPORTS = {"rgb": ("compressed",)} | {name: m.transports for name, m in MODALITIES.items()}
_DEPTH = 5
_PAUSE_NS = 300 * MS
_REFRESH_NS, _FLOWING_REFRESH_NS = 100 * MS, SECOND
"""Asking the graph for publishers holds up frames, so it is done less often while they come."""


@dataclass(frozen=True)
class ImageTopic:
    topic: str
    message_type: type
    reliability: ReliabilityPolicy


def candidate_topics(node: Node, topic: str, kind: str, transport: str) -> list[str]:
    """The full names under which a camera may publish, the preferred first."""
    compressed = [f"/{name}" for name in _TRANSPORTS[kind]]
    suffixes = {"auto": ["", *compressed], "raw": [""], "compressed": compressed}[transport]
    base, names = node.resolve_topic_name(topic), []
    for suffix in suffixes:
        # As in image_transport, remapping the base topic moves those under it too.
        own = node.resolve_topic_name(topic + suffix)
        remapped = own != node.resolve_topic_name(topic + suffix, only_expand=True)
        names.append(own if remapped else base.removesuffix(suffix) + suffix)
    return names


def resolved_topic(node: Node, topic: str, remapped: bool = True) -> str:
    try:
        validate_topic_name(topic)
        return node.resolve_topic_name(topic, only_expand=not remapped)
    except (NameValidationException, RuntimeError) as error:
        raise UserError(f"'{topic}' cannot be a topic. {error}") from error


def check_topics(node: Node, settings: Settings, pair: str) -> None:
    for kind in _TRANSPORTS:
        resolved_topic(node, settings.topic(kind, pair))


def find_source(node: Node, topics: list[str]) -> ImageTopic | None:
    """The first topic with an image publisher, and the reliability that all of them offer."""
    for topic in topics:
        found = [p for p in node.get_publishers_info_by_topic(topic) if p.topic_type in IMAGE_TYPES]
        if found:
            reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in found)
            reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            return ImageTopic(topic, IMAGE_TYPES[found[0].topic_type], reliability)
    return None


def pair_name(cameras: Iterable["Input"]) -> str:
    """Tells a pair of cameras from the others on this machine, whatever their transports."""
    return " ".join(base_topic(camera.source.topic) for camera in cameras)


class Input:
    """One camera. `kind` is rgb, thermal or depth."""

    def __init__(self, node: Node, kind: str, settings: Settings, topic: str) -> None:
        self.kind = kind
        transport = settings.rgb_transport if kind == "rgb" else settings.aux_transport
        self._node = node
        self._topics = candidate_topics(node, topic, kind, transport)
        found = find_source(node, self._topics)
        self.has_publisher = found is not None
        # Listening before a publisher appears catches the first frames of a bag.
        first = self._topics[0]
        message_type = CompressedImage if "/compressed" in first else Image
        self._subscribe(found or ImageTopic(first, message_type, ReliabilityPolicy.RELIABLE))

    def refresh(self) -> None:
        found = find_source(self._node, self._topics)
        self.has_publisher = found is not None
        if found and found != self.source:
            self.close()
            self._subscribe(found)

    def take(self) -> tuple[Any, int] | None:
        """The next message, and its publisher's count of messages, or 0 if that is unknown."""
        taken = self.subscription.handle.take_message(self.source.message_type, False)
        self.has_publisher |= bool(taken)
        if not taken:
            return None
        return taken[0], taken[1].get("publication_sequence_number") or 0

    def close(self) -> None:
        self._node.destroy_subscription(self.subscription)

    def _subscribe(self, source: ImageTopic) -> None:
        self.source = source
        policies = [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY]
        # Declared by default, this parameter would pin the first publisher's reliability.
        if self._node.has_parameter(f"qos_overrides.{source.topic}.subscription.reliability"):
            policies.append(QoSPolicyKind.RELIABILITY)
        self.subscription = polled_subscription(
            self._node,
            source.message_type,
            source.topic,
            QoSProfile(depth=_DEPTH, reliability=source.reliability),
            qos_overriding_options=QoSOverridingOptions(policies),
        )


def polled_subscription(node: Node, kind: type, topic: str, qos: QoSProfile, **options: Any) -> Any:
    """One whose messages wait until they are taken."""
    group = _NotForExecutors()
    return node.create_subscription(
        kind, topic, lambda _: None, qos, callback_group=group, **options
    )


class SideInputs(Protocol):
    """Topics that are read whenever images wake the receiver."""

    def poll(self) -> None: ...

    def refresh(self) -> None: ...

    def close(self) -> None: ...


class _NotForExecutors(ReentrantCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class Receiver:
    """Takes both cameras' messages on a thread with a wait set of its own.

    An executor rebuilds the wait set of the whole node in Python for every message, which costs
    more than the message does, and holds the GIL just as inference starts.
    """

    def __init__(
        self,
        node: Node,
        inputs: Mapping[Sensor, Input],
        side: SideInputs,
        deliver: Callable[[Sensor, Any, int], None],
    ) -> None:
        self.inputs, self._side = inputs, side
        self._deliver, self._context = deliver, node.context
        self._error: Exception | None = None
        self._stopping = False
        self._awake_ns, self._resumed_ns = time.monotonic_ns(), 0
        self._thread = start_thread("receiver", self._run)

    def check(self) -> None:
        """Raises what stopped the thread, if anything did."""
        if self._error:
            raise self._error

    def was_paused(self, now_ns: int) -> bool:
        """Whether the process did not run for a while, within about the last second."""
        return now_ns - self._awake_ns > _PAUSE_NS or now_ns - self._resumed_ns < SECOND

    def close(self) -> None:
        self._stopping = True
        self._thread.join()
        self._side.close()
        for camera in self.inputs.values():
            camera.close()

    def _run(self) -> None:
        wait_set = rclpy_implementation.WaitSet(
            len(self.inputs), 0, 0, 0, 0, 0, self._context.handle
        )
        refreshed_ns, heard = 0, set()
        try:
            while not self._stopping:
                wait_set.clear_entities()
                for camera in self.inputs.values():
                    wait_set.add_subscription(camera.subscription.handle)
                wait_set.wait(_REFRESH_NS)
                now_ns = time.monotonic_ns()
                if now_ns - self._awake_ns > _PAUSE_NS:
                    self._resumed_ns = now_ns
                self._awake_ns = now_ns
                self._side.poll()
                for sensor, camera in self.inputs.items():
                    if taken := camera.take():
                        heard.add(sensor)
                        self._deliver(sensor, *taken)
                waited_ns = now_ns - refreshed_ns
                if waited_ns > (
                    _FLOWING_REFRESH_NS if heard == self.inputs.keys() else _REFRESH_NS
                ):
                    refreshed_ns, heard = refreshed_ns + waited_ns, set()
                    for camera in self.inputs.values():
                        camera.refresh()
                    self._side.refresh()
        except Exception as error:
            self._error = error
        finally:
            wait_set.destroy_when_not_in_use()
