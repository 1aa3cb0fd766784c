"""From the sensors' states to faults, in words that name the cause and the fix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..core.faults import Code, Fault, Level
from ..core.modalities import display_name
from ..core.units import SECOND
from .pairing import OTHER, Sensor
from .recent import WINDOW_NS, RecentOutcomes
from .selector import Selector
from .sensor_state import SensorState
from .settings import Settings

_BURST_GAP_NS = SECOND
_NOTABLE_SINGLE_SHARE, _NOTABLE_DROPPED_SHARE, _FEWEST_NOTABLE = 0.05, 0.15, 3
_PICTURE_CODES = {
    SensorState.BLANK: Code.BLANK,
    SensorState.UNDECODABLE: Code.UNDECODABLE,
    SensorState.UNREGISTERED: Code.UNREGISTERED,
}


@dataclass(frozen=True)
class Health:
    """Reads the selector and changes nothing."""

    selector: Selector
    recent: RecentOutcomes
    settings: Settings
    kinds: Mapping[Sensor, str]
    needs_both: bool

    def faults(self, now_ns: int, exposure: str | None, has_geometry: bool) -> Iterator[Fault]:
        """`exposure` is that of the last RGB picture."""
        lost = {sensor: f for sensor in OTHER if (f := self._sensor_fault(sensor, now_ns))}
        mask_ns = self.recent.last_mask_ns
        just_masked = mask_ns is not None and now_ns - mask_ns < _BURST_GAP_NS
        if len(lost) == 2 and just_masked and all(f.kind is Code.STOPPED for f in lost.values()):
            text = "Both streams have paused, or come in bursts: masks come only between pauses."
            yield Fault(Code.BURSTS, Level.WARN, text)
            return
        yield from lost.values()
        if lost:
            yield self._consequence(lost, just_masked, exposure, has_geometry)
        yield from self._recent_faults(now_ns, fusing=not lost)
        yield from self._different_frames()

    def _sensor_fault(self, sensor: Sensor, now_ns: int) -> Fault | None:
        if not (cause := self._cause(sensor, now_ns)):
            return None
        code, words = cause
        kind = self.kinds[sensor]
        if code is Code.UNREGISTERED:
            return Fault(code, Level.ERROR, words, kind)
        return Fault(code, Level.WARN, f"The {display_name(kind)} stream {words}.", kind)

    def _cause(self, sensor: Sensor, now_ns: int) -> tuple[Code, str] | None:
        """The words follow "The thermal stream"."""
        monitor = self.selector.monitors[sensor]
        if monitor.arrival_ns is None:
            return Code.NO_DATA, "has sent nothing"
        # No state changes while both streams are quiet, so that a paused bag loses neither.
        if monitor.state is SensorState.SILENT or self.selector.is_stalled(sensor, now_ns):
            return self._cause_of_silence(sensor, now_ns - monitor.arrival_ns)
        if monitor.picture_fault and monitor.state is not SensorState.LIVE:
            return self._picture_cause(*monitor.picture_fault)
        if not monitor.state.is_out_of_step:
            return None
        offset_s = (self.selector.liveness.offset_ns() or 0) / SECOND
        fix = f"set time_offset to {self.settings.time_offset + offset_s:.3f}"
        return {
            SensorState.RECOVERING: (Code.RECOVERING, "is recovering"),
            SensorState.LATE: (
                Code.LATE,
                f"is {abs(offset_s):.3f} s late, past max_age: speed it up or raise max_age, "
                f"or if that is a clock offset, {fix}",
            ),
            SensorState.OTHER_CLOCK: (
                Code.OTHER_CLOCK,
                f"is on another clock, with an offset of {-offset_s:+.3f} s from RGB: "
                f"synchronise the clocks, or {fix}",
            ),
            SensorState.UNPAIRED: (
                Code.UNPAIRED,
                "has no frames near enough in time to pair: check its stamps",
            ),
        }[monitor.state]

    def _cause_of_silence(self, sensor: Sensor, quiet_ns: int) -> tuple[Code, str]:
        monitor = self.selector.monitors[sensor]
        if quiet_ns > self.selector.stall_ns(sensor) or not monitor.ignored:
            return Code.STOPPED, "has stopped"
        if monitor.ignored == "stamp":
            words = "has zero or constant stamps, so it cannot be paired: fix its driver"
            return Code.UNSTAMPED, words
        if monitor.ignored == "broken":
            return self._picture_cause(SensorState.UNDECODABLE, monitor.decode_error)
        if monitor.picture_fault:
            return self._picture_cause(*monitor.picture_fault)
        words = "is frozen: its frames are identical (for a simulator, set skip_repeats to false)"
        return Code.FROZEN, words

    @staticmethod
    def _picture_cause(state: SensorState, why: str) -> tuple[Code, str]:
        if state is SensorState.UNDECODABLE:
            why = f"cannot be decoded: {why.rstrip('.')}"
        return _PICTURE_CODES[state], why

    def _consequence(
        self,
        lost: Mapping[Sensor, Fault],
        just_masked: bool,
        exposure: str | None,
        has_geometry: bool,
    ) -> Fault:
        left = [sensor for sensor in OTHER if sensor not in lost]
        if not left and just_masked:
            # A late or unstamped stream serves when there is no other.
            serving = (s for s in OTHER if lost[s].kind in (Code.LATE, Code.UNSTAMPED))
            left = list(serving)[:1]
        if not left and just_masked:
            return Fault(Code.BURSTS, Level.ERROR, "Both sensors are failing, and masks are rare.")
        if not left:
            why = "Both sensors are gone"
        elif self.needs_both:
            why = "The model was not trained for one sensor"
        elif left == ["aux"] and not has_geometry:
            why = "The RGB camera's geometry has never been seen"
        elif left == ["aux"] and lost["rgb"].kind is Code.UNREGISTERED:
            why = "Masks take the RGB camera's geometry, and that cannot be used"
        elif left == ["rgb"] and exposure:
            text = f"Only RGB is left, and it is {exposure}: do not trust the masks."
            return Fault(Code.BADLY_EXPOSED, Level.ERROR, text, "rgb")
        else:
            text = f"Running on {display_name(self.kinds[left[0]])} alone."
            return Fault(Code.ONE_SENSOR, Level.WARN, text)
        return Fault(Code.NO_MASKS, Level.ERROR, f"{why}: no masks are published.")

    def _recent_faults(self, now_ns: int, fusing: bool) -> Iterator[Fault]:
        counts, seconds = self.recent.counts(now_ns), f"the last {WINDOW_NS // SECOND} s"
        single, dropped = counts["single_sensor"], counts["dropped"]
        masks = counts["fused"] + single
        if fusing and single >= max(_FEWEST_NOTABLE, _NOTABLE_SINGLE_SHARE * masks):
            text = f"{single / masks:.0%} of the masks of {seconds} came from one sensor."
            yield Fault(Code.INTERMITTENT, Level.WARN, text)
        if dropped >= max(_FEWEST_NOTABLE, _NOTABLE_DROPPED_SHARE * (masks + dropped)):
            text = (
                f"Inference is slower than the cameras: {dropped / (masks + dropped):.0%} of the "
                f"pairs of {seconds} got no mask. Use a GPU, free a core, or slow the cameras."
            )
            yield Fault(Code.OVERLOADED, Level.WARN, text)

    def _different_frames(self) -> Iterator[Fault]:
        """The cameras name different frames, and nothing says how they relate."""
        newest = (track.newest for track in self.selector.pairer.tracks.values())
        names = [frame.message.header.frame_id for frame in newest if frame]
        if len(set(names)) == 2 and not (self.settings.rig or self.settings.aligned):
            text = (
                f"The images have different frame_ids ('{names[0]}' and '{names[1]}') and there is "
                "no rig file. Make one with `rgbt-seg calibrate`, or set aligned if they show the "
                "same view."
            )
            yield Fault(Code.DIFFERENT_FRAMES, Level.WARN, text)
