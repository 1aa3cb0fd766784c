"""From the sensors' states to faults, in words that name the cause and the fix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..core.faults import Code, Fault, Level
from ..core.modalities import display_name
from ..core.units import MS, SECOND
from .delay_meter import NOTABLE_DELAY_NS
from .pairing import OTHER, Sensor
from .recent import WINDOW_NS, RecentOutcomes
from .registrar import Registrar
from .rig_sources import RigSource
from .selector import Selector
from .senders import Senders
from .sensor_state import SensorState
from .settings import Settings

_BURST_GAP_NS = SECOND
_NOTABLE_SINGLE_SHARE, _NOTABLE_DROPPED_SHARE, _FEWEST_NOTABLE = 0.05, 0.15, 3
_SERVING_ALONE = (Code.LATE, Code.UNSTAMPED, Code.UNCONFIRMED)
"""Such a stream serves when there is no other."""
_RIG_NAMES = {
    RigSource.FILE: "the rig file",
    RigSource.ALIGNED: "`aligned`",
    RigSource.CAMERA_INFO: "the rig from CameraInfo and TF",
    RigSource.SAVED: "the rig saved by an earlier run",
    RigSource.IMAGES: "the rig found from the images",
}


@dataclass(frozen=True)
class Health:
    """Reads the selector and changes nothing."""

    selector: Selector
    registrar: Registrar
    senders: Mapping[Sensor, Senders]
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
        yield from self._registration_faults(lost)
        yield from self._two_publishers(now_ns)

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
            return self._misfit_cause(*monitor.misfit) if monitor.misfit else None
        offset_s = (self.selector.liveness.offset_ns() or 0) / SECOND
        fix = f"set time_offset to {self._time_offset_s() + offset_s:.3f}"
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
        words = "is frozen: its frames are identical (for a simulator, set use_sim_time)"
        return Code.FROZEN, words

    @staticmethod
    def _picture_cause(state: SensorState, why: str) -> tuple[Code, str]:
        if state is SensorState.UNDECODABLE:
            why = f"cannot be decoded: {why.rstrip('.')}"
        return Code.UNREGISTERED if state is SensorState.UNCALIBRATED else Code[state.name], why

    def _misfit_cause(self, state: SensorState, why: str) -> tuple[Code, str]:
        current = self.registrar.current
        if state is SensorState.MISALIGNED and current and current.source in _RIG_NAMES:
            why += f", under {_RIG_NAMES[current.source]}"
        return self._picture_cause(state, why)

    def _consequence(
        self,
        lost: Mapping[Sensor, Fault],
        just_masked: bool,
        exposure: str | None,
        has_geometry: bool,
    ) -> Fault:
        left = [sensor for sensor in OTHER if sensor not in lost]
        if not left and just_masked:
            serving = (s for s in OTHER if lost[s].kind in _SERVING_ALONE)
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

    def _registration_faults(self, lost: Mapping[Sensor, Fault]) -> Iterator[Fault]:
        kind, misfits = self.kinds["aux"], (Code.UNREGISTERED, Code.UNCONFIRMED, Code.MISALIGNED)
        if self.registrar.is_calibrating and list(lost) == ["aux"] and lost["aux"].kind in misfits:
            text = "Calibrating from the images, which takes some seconds of changing, lit scenes."
            yield Fault(Code.CALIBRATING, Level.WARN, text)
        if overruled := self.registrar.overruled:
            text = f"The images contradict {_RIG_NAMES[overruled]}, so a rig that fits is in use."
            yield Fault(Code.RIG_REPLACED, Level.WARN, text)
        if abs(correction_ns := self.selector.correction_ns) > NOTABLE_DELAY_NS:
            text = (
                f"Motion shows that the {kind} stamps are {abs(correction_ns) / MS:.0f} ms too "
                f"{'early' if correction_ns > 0 else 'late'}, and they are being corrected. Fix "
                f"the driver, or set time_offset to {self._time_offset_s():.3f}."
            )
            yield Fault(Code.CLOCK_OFFSET, Level.WARN, text)

    def _two_publishers(self, now_ns: int) -> Iterator[Fault]:
        for sensor, kind in self.kinds.items():
            if self.senders[sensor].are_several(now_ns):
                text = (
                    f"The {display_name(kind)} topic has two publishers, and only the first is "
                    "used. Stop the other, or give it a topic of its own."
                )
                yield Fault(Code.TWO_PUBLISHERS, Level.WARN, text, kind)

    def _time_offset_s(self) -> float:
        return self.settings.time_offset + self.selector.correction_ns / SECOND
