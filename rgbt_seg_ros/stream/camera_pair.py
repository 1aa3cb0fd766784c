"""From two streams of messages to the pictures that deserve trust. Needs no model."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from threading import Lock
from typing import Any

from ..core.errors import UnusableFrame
from ..core.faults import Fault, worst_first
from ..core.modalities import Modality, display_name
from ..core.units import SECOND
from ..sensors.geometry import Size, size_of
from .decoder import Decoder, Picture
from .health import Health
from .pairing import OTHER, Pair, Sensor, StampedMessage
from .recent import RecentOutcomes
from .selector import Matcher, Selector
from .sensor_state import Ignored, SensorState
from .settings import Settings
from .snapshot import SensorSnapshot, Snapshot

log = logging.getLogger(__name__)

SizeCheck = Callable[[Size, Size | None], None]
"""Raises `UnusableFrame` unless RGB and second images of these sizes can be registered."""

_LOG_EVERY_NS = 5 * SECOND


@dataclass(frozen=True, eq=False)
class Views:
    """A pair's trusted pictures, the RGB camera's geometry, and the faults at that time."""

    pair: Pair
    rgb: Picture | None
    aux: Picture | None
    size: Size
    frame_id: str
    faults: tuple[Fault, ...]


class CameraPair:
    """`add` is quick and `look` is slow, so each may have its own thread.

    One lock covers all state, and is never held while decoding. Frames go from the selector to the
    decoders, and only verdicts on their pictures come back, as transitions of a sensor's state.
    """

    def __init__(
        self,
        settings: Settings,
        modality: Modality,
        check_sizes: SizeCheck,
        needs_both: bool = False,
        matcher: Matcher | None = None,
    ) -> None:
        self.settings = settings
        self.kinds: dict[Sensor, str] = {"rgb": "rgb", "aux": modality}
        self._check_sizes, self._needs_both, self._lock = check_sizes, needs_both, Lock()
        self._selector, self._recent = Selector(settings, matcher), RecentOutcomes()
        self._health = Health(self._selector, self._recent, settings, self.kinds, needs_both)
        self._decoders = {s: Decoder(k, settings.rgb_bit_depth) for s, k in self.kinds.items()}
        self._last: dict[Sensor, tuple[StampedMessage, Picture | None]] = {}
        self._rgb_geometry: tuple[Size, str] | None = None
        self._exposure: str | None = None
        self._logged_ns: dict[Sensor, int] = {}
        self._now_ns = 0

    def add(self, sensor: Sensor, message: Any, arrival_ns: int) -> list[Pair]:
        """Take one Image or CompressedImage, and give the pairs that are now ready."""
        try:
            self._decoders[sensor].check_whole(message)
        except UnusableFrame as error:
            self.reject(sensor, error, arrival_ns)
            return []
        with self._lock:
            self._now_ns = arrival_ns
            return self._selector.add(sensor, message, arrival_ns)

    def reject(self, sensor: Sensor, error: UnusableFrame, arrival_ns: int) -> None:
        """Count a message that is too broken to be a frame."""
        with self._lock:
            self._selector.monitors[sensor].received(arrival_ns, "broken")
            self._selector.monitors[sensor].skip(str(error))
        self._log_skip(sensor, error, arrival_ns)

    def ignored(self, sensor: Sensor) -> Ignored | None:
        """Why the last message was no new frame."""
        return self._selector.monitors[sensor].ignored

    def deadline_ns(self) -> int | None:
        """When `poll` may give something although no message has come."""
        with self._lock:
            return self._selector.deadline_ns()

    def poll(self, now_ns: int) -> list[Pair]:
        with self._lock:
            self._now_ns = now_ns
            return self._selector.poll(now_ns)

    def finish(self) -> list[Pair]:
        """What is left when a recording ends."""
        with self._lock:
            return self._selector.finish()

    def drop(self) -> None:
        """Count a pair that a newer one replaced before its turn came."""
        with self._lock:
            self._recent.add("dropped", self._now_ns)

    def look(self, pair: Pair) -> Views | None:
        """Decodes the pair. None if it can give no mask that deserves trust."""
        frames: dict[Sensor, StampedMessage | None] = {"rgb": pair.rgb, "aux": pair.aux}
        absent: Sensor = "aux" if pair.rgb else "rgb"
        if not pair.rgb:
            # Masks take the RGB camera's geometry, which may change while it is late.
            self._examine("rgb", pair.probe or self._selector.pairer.tracks["rgb"].newest)
        seen = {s: self._examine(s, frame) for s, frame in frames.items() if frame}
        self._examine(absent, pair.probe)
        with self._lock:
            pictures = self._trusted(seen)
            if len(pictures) < (2 if self._needs_both else 1) or not self._rgb_geometry:
                return None
            self._recent.add("fused" if len(pictures) == 2 else "single_sensor", self._now_ns)
            faults = tuple(self._faults(self._now_ns))
        return Views(pair, pictures.get("rgb"), pictures.get("aux"), *self._rgb_geometry, faults)

    def examine(self, sensor: Sensor, messages: Iterable[Any], now_ns: int) -> None:
        """Judge these pictures, for a caller that makes no masks."""
        for message in messages:
            self._examine(sensor, StampedMessage(now_ns, now_ns, 0, message))

    def snapshot(self, now_ns: int) -> Snapshot:
        with self._lock:
            sensors = {
                sensor: SensorSnapshot(
                    self.kinds[sensor],
                    monitor.state,
                    monitor.messages,
                    monitor.frames,
                    monitor.skipped,
                    monitor.decode_error,
                    0 if monitor.data is None else len(monitor.data),
                    tuple(monitor.stamps_ns),
                )
                for sensor, monitor in self._selector.monitors.items()
            }
            return Snapshot(
                sensors,
                self._faults(now_ns),
                self._recent.totals.copy(),
                self._selector.pairer.unpaired,
                self._selector.liveness.offset_ns(),
            )

    def _faults(self, now_ns: int) -> list[Fault]:
        return worst_first(self._health.faults(now_ns, self._exposure, bool(self._rgb_geometry)))

    def _trusted(self, seen: dict[Sensor, Picture | None]) -> dict[Sensor, Picture]:
        """Nothing at all if one message is broken and its sensor is well: the next will do."""
        states = {sensor: self._selector.monitors[sensor].state for sensor in OTHER}
        if states["rgb"] is SensorState.UNREGISTERED or any(
            picture is None and states[sensor] is SensorState.LIVE
            for sensor, picture in seen.items()
        ):
            return {}
        showing = {sensor: picture for sensor, picture in seen.items() if picture}
        return {
            s: picture for s, picture in showing.items() if not states[s].is_distrusted
        } or showing

    def _examine(self, sensor: Sensor, frame: StampedMessage | None) -> Picture | None:
        """The frame's picture, if that is of any use. A frame may serve twice in a row."""
        if frame is None:
            return None
        if sensor not in self._last or self._last[sensor][0] is not frame:
            picture, fault = self._judged(sensor, frame)
            self._last[sensor] = frame, None if fault else picture
            with self._lock:
                monitor = self._selector.monitors[sensor]
                monitor.bad_picture(*fault) if fault else monitor.good_picture()
        return self._last[sensor][1]

    def _judged(
        self, sensor: Sensor, frame: StampedMessage
    ) -> tuple[Picture | None, tuple[SensorState, str] | None]:
        try:
            picture = self._decoders[sensor].picture(frame.message, frame.stamp_ns)
        except UnusableFrame as error:
            self._log_skip(sensor, error, frame.arrival_ns)
            return None, (SensorState.UNDECODABLE, str(error))
        size = size_of(picture.pixels)
        try:
            if sensor == "rgb":
                self._rgb_geometry = size, frame.message.header.frame_id
                self._exposure = picture.exposure
                self._check_sizes(size, None)
            elif self._rgb_geometry:
                self._check_sizes(self._rgb_geometry[0], size)
        except UnusableFrame as error:
            return picture, (SensorState.UNREGISTERED, str(error))
        why = f"is blank and {picture.exposure}" if picture.exposure else "is blank"
        return picture, (SensorState.BLANK, why) if picture.blank else None

    def _log_skip(self, sensor: Sensor, error: UnusableFrame, now_ns: int) -> None:
        if now_ns - self._logged_ns.get(sensor, now_ns - _LOG_EVERY_NS) >= _LOG_EVERY_NS:
            self._logged_ns[sensor] = now_ns
            log.warning(
                "Skipped an unusable %s message. %s", display_name(self.kinds[sensor]), error
            )
