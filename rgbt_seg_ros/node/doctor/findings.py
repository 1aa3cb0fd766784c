"""What `doctor` concludes from what it heard. Needs no ROS."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ...backends.tensorrt import gpu_present
from ...backends.tensorrt.cuda import Cuda, GpuError
from ...backends.tensorrt.library import load_library
from ...bags.topics import role_in_name
from ...core.errors import UserError
from ...core.faults import Code, Fault, Level
from ...core.modalities import MODALITIES, Modality, display_name
from ...core.units import MS, SECOND
from ...models.model import load_model
from ...sensors.geometry import size_text
from ...stream.camera_pair import CameraPair, Needs
from ...stream.pairing import OTHER, Pair, Sensor
from ...stream.sensor_state import PROBATION_FRAMES
from ...stream.settings import Settings
from ...stream.snapshot import Snapshot
from ..transport import transport_fault

_LOST_SHARE = 0.05
_KEPT_BYTES, _MOST_PAIRS = 256 << 20, 150
_NOTABLE_OFFSET_NS = 50 * MS
_FIXES = {
    **dict.fromkeys(
        (Code.STOPPED, Code.BLANK, Code.RECOVERING), " Check its lens, shutter, cable and driver."
    ),
    Code.UNREGISTERED: " Given changing scenes, the node also finds a rig by itself.",
    **dict.fromkeys(
        (Code.UNCONFIRMED, Code.MISALIGNED),
        " The node runs on RGB until it has calibrated itself from changing scenes, as "
        "`rgbt-seg calibrate` does from a bag. Neither can undo a mirrored or upside-down image.",
    ),
}


@dataclass
class Heard:
    """One camera's topic."""

    topic: str = ""
    has_publisher: bool = False
    arrivals_ns: list[int] = field(default_factory=list)
    latest: deque[Any] = field(default_factory=lambda: deque(maxlen=PROBATION_FRAMES))


class Examination:
    """Hears messages as the node would. Decoding would lose frames, so it waits for the end."""

    def __init__(
        self, settings: Settings, modality: Modality, name: str | None = None, pairs: int = 1
    ) -> None:
        """That many `pairs` share the memory for frames."""
        self._kept_bytes = _KEPT_BYTES // pairs
        self.heard = {sensor: Heard() for sensor in OTHER}
        needs = Needs(modality)
        with suppress(UserError):  # The node's model may be on another machine.
            needs = replace(needs, depth_range_m=load_model(settings.model).card.depth_range_m)
        self._cameras = CameraPair(settings, needs, name=name)
        self._settings, self.kinds = settings, self._cameras.kinds
        self.sources = self._cameras.sources
        self._pairs: deque[Pair] = deque(maxlen=_MOST_PAIRS)

    def add(self, sensor: Sensor, message: Any, arrival_ns: int, sequence: int = 0) -> None:
        pairs = self._cameras.add(sensor, message, arrival_ns, sequence)
        if self._cameras.ignored(sensor) != "publisher":
            self.heard[sensor].arrivals_ns.append(arrival_ns)
            self.heard[sensor].latest.append(message)
        self._pairs += (pair for pair in pairs if pair.fused)
        pair_bytes = sum(len(each.latest[-1].data) for each in self.heard.values() if each.latest)
        while len(self._pairs) * pair_bytes > self._kept_bytes:
            self._pairs.popleft()

    def summary(self, sensor: Sensor) -> str:
        heard = self.heard[sensor]
        line = f"{display_name(self.kinds[sensor])}: {heard.topic}"
        if not heard.latest:
            return f"{line}, silent"
        if span_ns := heard.arrivals_ns[-1] - heard.arrivals_ns[0]:
            line += f", {(len(heard.arrivals_ns) - 1) * SECOND / span_ns:.1f} Hz"
        last = heard.latest[-1]
        if hasattr(last, "format"):
            return f"{line}, {last.format}"
        return f"{line}, {size_text((last.width, last.height))} {last.encoding}"

    def faults(self, image_topics: list[str], now_ns: int, pair: str = "") -> Iterator[Fault]:
        for frames in self._pairs:
            self._cameras.look(frames)
        for sensor, heard in self.heard.items() if len(self._pairs) < PROBATION_FRAMES else ():
            for message in heard.latest:
                self._cameras.examine(sensor, message, now_ns)
        seen = self._cameras.snapshot(now_ns)
        for sensor, heard in self.heard.items():
            if heard.latest:
                yield from self._stream_faults(sensor, seen)
            elif not heard.has_publisher:
                yield self._no_publisher(sensor, image_topics, pair)
            lost = transport_fault(seen.sensors[sensor], heard.topic, _LOST_SHARE, True)
            if lost and heard.has_publisher:
                yield lost
        if not any(fault.camera for fault in seen.faults):
            yield from (fault for fault in seen.faults if fault.kind is Code.RIG_REPLACED)
            yield from () if seen.correction_ns else self._small_offset(seen.offset_ns or 0)
        yield from (fault for fault in seen.faults if fault.kind is Code.CLOCK_OFFSET)

    def _no_publisher(self, sensor: Sensor, image_topics: list[str], pair: str) -> Fault:
        topic, kind = self.heard[sensor].topic, self.kinds[sensor]
        if image_topics:
            others = [t for t in image_topics if t != self.heard[OTHER[sensor]].topic]
            prefix = f"{pair}." if pair else ""
            choices = ", ".join(prefix + _as_argument(t, kind) for t in others or image_topics)
            text = f"Nothing publishes images on {topic}. Launch with one that exists: {choices}."
        else:
            text = (
                f"Nothing publishes {topic}, and there is no image topic at all. Start the "
                "camera's driver, with the same ROS_DOMAIN_ID as this shell."
            )
        return Fault(Code.NO_PUBLISHER, Level.ERROR, text, kind)

    def _stream_faults(self, sensor: Sensor, seen: Snapshot) -> Iterator[Fault]:
        for fault in (fault for fault in seen.faults if fault.camera == self.kinds[sensor]):
            is_the_roi = sensor == "rgb" and fault.kind is Code.UNREGISTERED
            fix = "" if is_the_roi else _FIXES.get(fault.kind, "")
            yield replace(fault, level=Level.ERROR, text=fault.text + fix)

    def _small_offset(self, offset_ns: int) -> Iterator[Fault]:
        """Within `max_age`, a slow camera and a wrong clock look the same."""
        if abs(offset_ns) > _NOTABLE_OFFSET_NS:
            yield Fault(
                Code.CLOCK_OFFSET,
                Level.OK,
                f"As they arrive, {self.kinds['aux']} stamps are {abs(offset_ns) / MS:.0f} ms "
                f"{'behind' if offset_ns > 0 else 'ahead of'} RGB's. As latency that is harmless. "
                "If it is a clock offset, set time_offset to "
                f"{self._settings.time_offset + offset_ns / SECOND:.3f}.",
            )


def gpu_faults(backend: str) -> Iterator[Fault]:
    """`backend` is the running node's, or else the one that the settings ask for."""
    if not gpu_present():
        if backend == "tensorrt":
            text = "The settings ask for TensorRT, but no NVIDIA GPU is visible: check nvidia-smi."
            yield Fault(Code.BACKEND_FAILED, Level.ERROR, text)
        return
    try:
        Cuda()
        load_library()
    except GpuError as error:
        yield Fault(
            Code.SLOW_BACKEND, Level.WARN, f"There is an NVIDIA GPU, but it cannot be used. {error}"
        )
        return
    if backend not in ("auto", "tensorrt"):
        text = f"There is an NVIDIA GPU, but {backend} runs on the CPU. Set backend:=tensorrt."
        yield Fault(Code.SLOW_BACKEND, Level.WARN, text)


def _as_argument(topic: str, wanted: str) -> str:
    """The launch argument that a topic's name suggests, which may not be the one wanted."""
    role = role_in_name(topic)
    if role in ("rgb", *MODALITIES) or wanted == "rgb":
        return f"{role if role in MODALITIES else 'rgb'}_topic:={topic}"
    (other,) = set(MODALITIES) - {wanted}
    return f"{wanted}_topic:={topic} (or {other}_topic, if it is {other})"
