"""From two streams of messages to the pictures that deserve trust. Needs no model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

from ..core.errors import UnusableFrame
from ..core.faults import Fault, worst_first
from ..core.modalities import Modality, display_name
from ..core.units import SECOND
from ..inference.segmenter import Segmenter
from ..rigs.delay import LONGEST_DELAY_NS
from ..rigs.lens import Camera
from ..rigs.rig import Rig
from ..rigs.transforms import StaticTransforms
from ..sensors.geometry import Size, size_of
from ..sensors.normalise import INDOOR_RANGE_M, DepthRange
from .comparison import Comparison
from .decoder import Decoder, Picture
from .delay_meter import DelayMeter
from .freezing import FreezeWatch
from .health import Health
from .pairing import OTHER, Pair, Sensor, StampedMessage
from .recent import RecentOutcomes
from .registrar import Registrar
from .rig_finder import RigFinder
from .rig_sources import Layout, RigSources
from .selector import Matcher, Selector
from .senders import Senders
from .sensor_state import Ignored, PictureFault, SensorState
from .settings import Settings
from .snapshot import SensorSnapshot, Snapshot

log = logging.getLogger(__name__)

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
    rig: Rig | None
    """Puts `aux` on the RGB frame. None if there is no `aux`."""
    camera: Camera | None
    """The RGB camera's lens, for images of `size`, if CameraInfo or the rig file gives it."""
    transforms: StaticTransforms


@dataclass(frozen=True)
class Needs:
    """What the model asks of the cameras."""

    modality: Modality
    both: bool = False
    depth_range_m: DepthRange = INDOOR_RANGE_M
    check_rgb_size: Callable[[Size], None] = lambda _: None
    """Raises `UnusableFrame`."""

    @classmethod
    def of(cls, segmenter: Segmenter) -> "Needs":
        card, check = segmenter.card, segmenter.preprocessor.check_rgb_size
        return cls(card.modality, not card.single_sensor, card.depth_range_m, check)


class CameraPair:
    """`add` is quick and `look` is slow, so each may have its own thread.

    One lock covers all state, and is never held while decoding. Frames go from the selector to the
    decoders, and only verdicts on their pictures come back, as transitions of a sensor's state.
    CameraInfo and transforms go to `sources`. `finder` and `name` are `Registrar`'s and
    `RigSources`'.
    """

    def __init__(
        self,
        settings: Settings,
        needs: Needs,
        matcher: Matcher | None = None,
        finder: RigFinder | None = None,
        name: str | None = None,
    ) -> None:
        self.settings, self._needs, self._lock = settings, needs, Lock()
        self.kinds: dict[Sensor, str] = {"rgb": "rgb", "aux": needs.modality}
        self.sources = RigSources(settings, needs.modality, name)
        self.registrar, self._delays = Registrar(self.sources, finder), DelayMeter()
        self._selector, self._recent = Selector(settings, matcher), RecentOutcomes()
        self._senders = {sensor: Senders() for sensor in OTHER}
        watched = self._selector, self.registrar, self._senders, self._recent
        self._health = Health(*watched, settings, self.kinds, needs.both)
        self._decoders = {sensor: self._new_decoder(sensor) for sensor in OTHER}
        self._freezing = FreezeWatch(settings.use_sim_time)
        self.last_compared: Comparison | None = None
        self._aux_geometry: tuple[Size, str] | None = None
        self._last: dict[Sensor, tuple[StampedMessage, Picture | None]] = {}
        self._rgb_geometry: tuple[Size, str] | None = None
        self._exposure: str | None = None
        self._logged_ns: dict[Sensor, int] = {}
        self._now_ns = 0

    def change(self, settings: Settings, needs: Needs, matcher: Matcher | None) -> None:
        """Keeps all that is known of the cameras. Call it between looks, for the same modality.

        A new rig goes to `sources`.
        """
        with self._lock:
            old, old_needs, self.settings, self._needs = self.settings, self._needs, settings, needs
            self._selector.change(settings, matcher)
            self._health = replace(self._health, settings=settings, needs_both=needs.both)
            if settings.rgb_bit_depth != old.rgb_bit_depth:
                self._decoders["rgb"] = self._new_decoder("rgb")
            if needs.depth_range_m != old_needs.depth_range_m:
                self._decoders["aux"] = self._new_decoder("aux")
            if settings.use_sim_time != old.use_sim_time:
                self._freezing = FreezeWatch(settings.use_sim_time)

    def check_fits(self, needs: Needs, rig: Rig | None) -> None:
        """Raises `UnusableFrame` if the images so far would not fit this roi or this rig."""
        if self._rgb_geometry:
            needs.check_rgb_size(self._rgb_geometry[0])
        if rig and self._rgb_geometry and self._aux_geometry:
            rig.fitted(self._rgb_geometry[0], self._aux_geometry[0], needs.modality)

    def add(self, sensor: Sensor, message: Any, arrival_ns: int, sequence: int = 0) -> list[Pair]:
        """Take one Image or CompressedImage, and give the pairs that are now ready.

        `sequence` is its publisher's count of messages, if that is known.
        """
        try:
            self._decoders[sensor].check_whole(message)
        except UnusableFrame as error:
            self.reject(sensor, error, arrival_ns)
            return []
        with self._lock:
            self._now_ns = arrival_ns
            if not self._senders[sensor].admit(message, arrival_ns, sequence):
                return []
            return self._selector.add(sensor, message, arrival_ns)

    def reject(self, sensor: Sensor, error: UnusableFrame, arrival_ns: int) -> None:
        """Count a message that is too broken to be a frame."""
        with self._lock:
            self._selector.monitors[sensor].received(arrival_ns, "broken")
            self._selector.monitors[sensor].skip(str(error))
        self._log_skip(sensor, error, arrival_ns)

    def ignored(self, sensor: Sensor) -> Ignored | None:
        """Why the last message was no new frame."""
        refused = self._senders[sensor].refused_last
        return "publisher" if refused else self._selector.monitors[sensor].ignored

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
        self._register(pair, seen)
        with self._lock:
            pictures = self._trusted(seen)
            if len(pictures) < (2 if self._needs.both else 1) or not self._rgb_geometry:
                return None
            self._recent.add("fused" if len(pictures) == 2 else "single_sensor", self._now_ns)
            faults = tuple(self._faults(self._now_ns))
        (size, frame_id), current = self._rgb_geometry, self.registrar.current
        rig = current.rig if current and "aux" in pictures else None
        known = rig, self.sources.rgb_camera(size), self.sources.transforms
        return Views(pair, pictures.get("rgb"), pictures.get("aux"), size, frame_id, faults, *known)

    def examine(self, sensor: Sensor, message: Any, now_ns: int) -> None:
        """Judge a picture that is in no pair, for a caller that makes no masks."""
        self._examine(sensor, StampedMessage(now_ns, now_ns, 0, message))
        self._register(Pair(None, None), {})

    def snapshot(self, now_ns: int) -> Snapshot:
        with self._lock:
            sensors = {
                sensor: SensorSnapshot(
                    self.kinds[sensor],
                    monitor.reported_state,
                    monitor.messages,
                    monitor.frames,
                    monitor.skipped,
                    monitor.decode_error,
                    0 if monitor.data is None else len(monitor.data),
                    tuple(monitor.stamps_ns),
                )
                for sensor, monitor in self._selector.monitors.items()
            }
            current = None if self.registrar.misfit else self.registrar.current
            return Snapshot(
                sensors,
                self._faults(now_ns),
                self._recent.totals.copy(),
                self._selector.pairer.unpaired,
                self._selector.liveness.offset_ns(),
                current.source if current else None,
                self._selector.correction_ns,
            )

    def _new_decoder(self, sensor: Sensor) -> Decoder:
        return Decoder(self.kinds[sensor], self.settings.rgb_bit_depth, self._needs.depth_range_m)

    def _faults(self, now_ns: int) -> list[Fault]:
        return worst_first(self._health.faults(now_ns, self._exposure, bool(self._rgb_geometry)))

    def _register(self, pair: Pair, seen: dict[Sensor, Picture | None]) -> None:
        """Chooses the rig, and checks that both pictures show the same moment of the same view."""
        if not (self._rgb_geometry and self._aux_geometry):
            return
        (rgb_size, rgb_frame), (aux_size, aux_frame) = self._rgb_geometry, self._aux_geometry
        registrar, delay_ns = self.registrar, 0
        registrar.fit(Layout((rgb_size, aux_size), (rgb_frame, aux_frame)))
        if (rgb := seen.get("rgb")) and (aux := seen.get("aux")) and pair.rgb and pair.aux:
            both = self.last_compared = Comparison(
                rgb, aux, self._needs.modality, self._needs.depth_range_m
            )
            registrar.check(both, pair.rgb.time_ns)
            if registrar.current:
                times_ns = pair.rgb.time_ns, pair.aux.time_ns
                delay_ns = self._delays.add(both, registrar.current.rig, *times_ns)
        with self._lock:
            self._selector.monitors["aux"].compared(registrar.misfit)
            if delay_ns and abs(self._selector.correction_ns + delay_ns) <= LONGEST_DELAY_NS:
                self._selector.correct_stamps(delay_ns)
                registrar.forget_frames()

    def _trusted(self, seen: dict[Sensor, Picture | None]) -> dict[Sensor, Picture]:
        """Nothing at all if one message is broken and its sensor is well: the next will do."""
        states = {sensor: self._selector.monitors[sensor].state for sensor in OTHER}
        if states["rgb"] is SensorState.UNREGISTERED or any(
            picture is None and states[sensor] is SensorState.LIVE
            for sensor, picture in seen.items()
        ):
            return {}
        showing = {sensor: picture for sensor, picture in seen.items() if picture}
        aux = self._selector.monitors["aux"]
        if aux.misfit and ("rgb" in showing or not aux.can_serve_alone):
            showing.pop("aux", None)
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
    ) -> tuple[Picture | None, PictureFault | None]:
        try:
            picture = self._decoders[sensor].picture(frame.message, frame.stamp_ns)
        except UnusableFrame as error:
            self._log_skip(sensor, error, frame.arrival_ns)
            return None, (SensorState.UNDECODABLE, str(error))
        geometry = size_of(picture.pixels), frame.message.header.frame_id
        if sensor == "aux":
            self._aux_geometry = geometry
        else:
            self._rgb_geometry, self._exposure = geometry, picture.exposure
            try:
                self._needs.check_rgb_size(geometry[0])
            except UnusableFrame as error:
                return picture, (SensorState.UNREGISTERED, str(error))
        is_watched = self.settings.skip_repeats and not picture.fault
        if is_watched and self._freezing.is_frozen(sensor, picture.pixels, frame.stamp_ns):
            return picture, (
                SensorState.FROZEN,
                "is frozen: at most the rim of its picture changes",
            )
        return picture, picture.fault

    def _log_skip(self, sensor: Sensor, error: UnusableFrame, now_ns: int) -> None:
        if now_ns - self._logged_ns.get(sensor, now_ns - _LOG_EVERY_NS) >= _LOG_EVERY_NS:
            self._logged_ns[sensor] = now_ns
            log.warning(
                "Skipped an unusable %s message. %s", display_name(self.kinds[sensor]), error
            )
