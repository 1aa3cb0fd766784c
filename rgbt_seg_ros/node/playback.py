"""Starts the real node and plays it frames over real topics, for the demo and the benchmark."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, count, product
from pathlib import Path

import rclpy
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from sensor_msgs.msg import Image

from ..core.errors import UserError
from ..core.modalities import Modality
from ..core.units import MS, SECOND
from ..sensors.geometry import ArrayPair
from ..sensors.messages import stamp_ns_of
from ..stream.settings import in_pair, usual_topic
from .environment import NODE_COMMAND, child_environment, stay_on_this_machine, transport_variables
from .main import start_ros
from .messages import header, image_message

_WARM_UP_MASKS, _LAST_MASK_NS = 10, 2 * SECOND
_KEPT_PAIRS = 16
_START_NS = 900 * SECOND
"""Long enough to build a TensorRT engine on a Jetson."""


@dataclass
class Playback:
    """Each table is keyed by the frame's number."""

    sent_ns: dict[int, int] = field(default_factory=dict)
    answered_ns: dict[int, int] = field(default_factory=dict)
    kept: dict[str, dict[int, Image]] = field(default_factory=dict)
    """By topic."""
    node_memory_mb: float = 0
    node_cpu_ms: float = 0
    """On all its threads, while the frames were sent."""
    first_mask_s: float = 0
    """From starting the node's process."""

    @property
    def lost(self) -> int:
        return len(self.sent_ns) - len(self.answered_ns)

    @property
    def latencies_ms(self) -> list[float]:
        """From just before the camera publishes a pair until its mask is received."""
        return [(at_ns - self.sent_ns[n]) / MS for n, at_ns in self.answered_ns.items()]

    @property
    def rate_hz(self) -> float:
        times_ns = list(self.answered_ns.values())
        return (len(times_ns) - 1) * SECOND / (times_ns[-1] - times_ns[0] or 1)


def play(
    pairs: Sequence[ArrayPair],
    modality: Modality,
    parameters: Mapping[str, object],
    frames: int,
    rate_hz: float,
    *,
    rgb_encoding: str = "rgb8",
    topics: Sequence[str] = (),
    keep: bool = False,
    cameras: Sequence[str] = (),
) -> Playback:
    """Sends `frames` frames, going round `pairs`, and listens to the mask and to image `topics`.

    With `keep`, the answers are kept. Several `cameras` take turns, each at `rate_hz`.
    """
    # Its own namespace keeps these masks from anything else that runs on this machine.
    namespace, names = f"/playback_{os.getpid()}", list(cameras) or [""]
    parameters = {"skip_repeats": len(pairs) > 1, **parameters}
    parameters |= {"cameras": names} if cameras else {}
    with _ros(namespace) as ros, _node(namespace, parameters) as node:
        started_ns = time.monotonic_ns()
        senders = [
            [ros.create_publisher(Image, usual_topic(kind, name), 5) for kind in ("rgb", modality)]
            for name in names
        ]
        playback = Playback(kept={topic: {} for topic in ("mask", *topics)})
        heard = dict.fromkeys(product(names, playback.kept), 0)
        numbers, newest = dict[int, int](), dict.fromkeys(heard, -1)

        def listener(name: str, topic: str) -> Callable[[Image], None]:
            def receive(message: Image) -> None:
                now_ns, number = time.monotonic_ns(), numbers.get(stamp_ns_of(message))
                heard[name, topic] += 1
                playback.first_mask_s = playback.first_mask_s or (now_ns - started_ns) / SECOND
                if number is None:
                    return
                newest[name, topic] = number
                if topic == "mask":
                    playback.answered_ns[number] = now_ns
                if keep:
                    playback.kept[topic][number] = message

            return receive

        inbox = _Inbox(ros, {in_pair(n, f"segmentation/{t}"): listener(n, t) for n, t in heard})

        def listen_until(end_ns: int) -> None:
            inbox.deliver(0)  # Even a camera that is behind its timetable listens.
            while (left_ns := end_ns - time.monotonic_ns()) > 0:
                inbox.deliver(left_ns)
            if node.poll() is not None:
                raise UserError("The node stopped; its message is above.")

        @lru_cache(_KEPT_PAIRS)  # This process shares the node's cores.
        def messages_of(index: int) -> tuple[Image, Image]:
            (rgb, aux), unstamped = pairs[index], header(0, "")
            return image_message(rgb, unstamped, rgb_encoding), image_message(aux, unstamped)

        def send(number: int, tick: int) -> int:
            index, camera = divmod(number, len(names))
            messages = messages_of(index % len(pairs))
            messages[0].header = messages[1].header = header(tick, "camera")
            listen_until(tick)
            sent_ns = time.monotonic_ns()
            for sender, message in zip(senders[camera], messages, strict=True):
                sender.publish(message)
            return sent_ns

        while not all(sender.get_subscription_count() for sender in chain(*senders)):
            listen_until(time.monotonic_ns() + 50 * MS)
            _check_patience(started_ns)
        ticks = count(time.monotonic_ns(), round(SECOND / rate_hz / len(names)))
        # Warming up ends on the last pair, so that the first one is no repeat. It goes round
        # several, or a node that falls behind would meet one again and again, and call it frozen.
        while min(heard.values()) < _WARM_UP_MASKS:
            for number in range(-(_WARM_UP_MASKS + 1) * len(names), 0):
                send(number, next(ticks))
            _check_patience(started_ns)
        before_ms = _cpu_ms(node.pid)
        for number, tick in zip(range(frames), ticks, strict=False):
            numbers[tick] = number
            playback.sent_ns[number] = send(number, tick)
        playback.node_memory_mb = _resident_mb(node.pid)
        end_ns = time.monotonic_ns() + _LAST_MASK_NS
        playback.node_cpu_ms = _cpu_ms(node.pid) - before_ms
        while min(newest.values()) < frames - len(names) and time.monotonic_ns() < end_ns:
            listen_until(time.monotonic_ns() + 5 * MS)
    if not playback.answered_ns:
        raise UserError("The node answered none of the frames.")
    return playback


class _Inbox:
    """An executor would take a tenth of the CPU time that the node is being measured on."""

    def __init__(self, ros: Node, listeners: Mapping[str, Callable[[Image], None]]) -> None:
        self._subscriptions = [
            ros.create_subscription(Image, topic, listener, 30)
            for topic, listener in listeners.items()
        ]
        self._wait_set = rclpy_implementation.WaitSet(
            len(listeners), 0, 0, 0, 0, 0, ros.context.handle
        )

    def deliver(self, timeout_ns: int) -> None:
        self._wait_set.clear_entities()
        for subscription in self._subscriptions:
            self._wait_set.add_subscription(subscription.handle)
        self._wait_set.wait(timeout_ns)
        for subscription in self._subscriptions:
            if taken := subscription.handle.take_message(Image, False):
                subscription.callback(taken[0])


def _check_patience(started_ns: int) -> None:
    if time.monotonic_ns() - started_ns > _START_NS:
        raise UserError("The node gave no masks; its log is above.")


@contextmanager
def _ros(namespace: str) -> Iterator[Node]:
    stay_on_this_machine()
    os.environ.update(transport_variables())
    context = rclpy.Context()
    start_ros(args=[], context=context)
    ros = rclpy.create_node("camera", namespace=namespace, context=context)
    try:
        yield ros
    finally:
        ros.destroy_node()
        rclpy.shutdown(context=context)


@contextmanager
def _node(namespace: str, parameters: Mapping[str, object]) -> Iterator[subprocess.Popen]:
    words = [
        "--ros-args",
        "-r",
        f"__ns:={namespace}",
        "-r",
        f"/diagnostics:={namespace}/diagnostics",
    ]
    for name, value in parameters.items():
        words += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    with subprocess.Popen([*NODE_COMMAND, *words], env=child_environment()) as node:
        try:
            yield node
        finally:
            node.send_signal(signal.SIGINT)


def _resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _cpu_ms(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return 1000 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
