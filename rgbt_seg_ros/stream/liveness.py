"""Whether each stream is keeping up, judged by arrival times and the other stream's stamps."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low

from ..core.units import MS
from .pairing import OTHER, Pairer, Sensor, StampedMessage
from .sensor_state import SensorMonitor, SensorState

SILENT_PERIODS = 2.5
"""One dropped frame is no loss, and the other sensor takes over within three periods."""

_OVERDUE_PERIODS = 1.5
_SLOW_CAMERA_PERIOD_NS = 125 * MS
_MOST_UNPAIRED = 5


@dataclass
class _Arrivals:
    quiet_since_ns: int | None = None
    """Its last arrival, moved on by any time for which both streams were quiet."""
    missed_ns: int | None = None
    """When the other stream was first heard while this one was overdue."""
    unanswered_ns: int = 0
    """How far the other stream's stamps have moved since this one was heard."""
    excused_until_ns: int | None = None
    transits: deque[int] = field(default_factory=lambda: deque(maxlen=9))


class Liveness:
    """A stream is only lost while the other flows, so a paused bag loses neither."""

    def __init__(self, pairer: Pairer, monitors: Mapping[Sensor, SensorMonitor]) -> None:
        self._pairer, self._monitors = pairer, monitors
        self._arrivals = {sensor: _Arrivals() for sensor in OTHER}

    def usable(self, sensor: Sensor) -> bool:
        """A stream on probation serves at once if there is no other."""
        own, other = self._monitors[sensor], self._monitors[OTHER[sensor]]
        return not own.state.is_out_of_step or (own.good_frames > 0 and other.state.is_out_of_step)

    def pace_ns(self, sensor: Sensor) -> int:
        """Until it is known, that of a slow camera at the other stream's playback speed."""
        own, other = (self._pairer.tracks[s] for s in (sensor, OTHER[sensor]))
        if own.pace_ns or not other.period_ns:
            return own.pace_ns or _SLOW_CAMERA_PERIOD_NS
        return max(_SLOW_CAMERA_PERIOD_NS, other.period_ns) * other.pace_ns // other.period_ns

    def silent_at_ns(self, sensor: Sensor) -> int:
        """When the stream will have been quiet for too long."""
        quiet_since_ns = self._arrivals[sensor].quiet_since_ns or 0
        return quiet_since_ns + int(SILENT_PERIODS * self.pace_ns(sensor))

    def lost_at_ns(self, sensor: Sensor) -> int | None:
        """When the stream will be lost unless it is heard, or None if nothing misses it."""
        missed_ns = self._arrivals[sensor].missed_ns
        if missed_ns is None or not self.usable(sensor):
            return None
        return max(self.silent_at_ns(sensor), missed_ns + self.pace_ns(sensor) // 2)

    def offset_ns(self) -> int | None:
        """How far the second stream's stamps run behind RGB's, as they arrive."""
        rgb, aux = (arrivals.transits for arrivals in self._arrivals.values())
        return median_low(aux) - median_low(rgb) if rgb and aux else None

    def heard(self, sensor: Sensor, frame: StampedMessage, previous: StampedMessage | None) -> None:
        """Judge a new frame, and what it says of the other stream."""
        arrivals = self._arrivals[sensor]
        arrivals.quiet_since_ns, arrivals.missed_ns, arrivals.unanswered_ns = (
            frame.arrival_ns,
            None,
            0,
        )
        arrivals.transits.append(frame.arrival_ns - frame.stamp_ns)
        behind, state = self._lagging(sensor, frame) or (None, None)
        if behind != sensor:
            gap_ns = frame.arrival_ns - previous.arrival_ns if previous else 0
            if self._monitors[sensor].state.is_out_of_step:
                self._pairer.forget_unpaired()
            self._monitors[sensor].frame_in_time(after_gap=gap_ns > 3 * self.pace_ns(sensor))
        if behind and state:
            self._lose(behind, state)
        self._miss(OTHER[sensor], frame, previous)

    def check(self, now_ns: int) -> None:
        for sensor in OTHER:
            lost_at_ns = self.lost_at_ns(sensor)
            if lost_at_ns is not None and now_ns >= lost_at_ns:
                self._lose(sensor, SensorState.SILENT)
        if self._pairer.unpaired_in_a_row >= _MOST_UNPAIRED:
            self._pairer.forget_unpaired()
            self._lose("aux", SensorState.UNPAIRED)

    def _miss(
        self, sensor: Sensor, witness: StampedMessage, previous: StampedMessage | None
    ) -> None:
        """The other stream delivered `witness`: is this one overdue?"""
        arrivals, other = self._arrivals[sensor], self._pairer.tracks[OTHER[sensor]]
        now_ns, pace_ns = witness.arrival_ns, self.pace_ns(sensor)
        if arrivals.quiet_since_ns is None:
            arrivals.quiet_since_ns = now_ns
        if previous:
            wait_ns = now_ns - previous.arrival_ns
            if wait_ns > _OVERDUE_PERIODS * other.pace_ns:
                arrivals.quiet_since_ns = min(
                    now_ns, arrivals.quiet_since_ns + wait_ns - other.pace_ns
                )
            if witness.stamp_ns - previous.stamp_ns > SILENT_PERIODS * other.period_ns:
                # The clock leapt ahead, which makes frames that are on their way look late.
                arrivals.excused_until_ns = now_ns + self._pairer.max_age_ns
        overdue = now_ns - arrivals.quiet_since_ns >= _OVERDUE_PERIODS * pace_ns
        no_other_witness_soon = other.pace_ns > 2 * pace_ns
        if arrivals.missed_ns is None and (overdue or no_other_witness_soon):
            arrivals.missed_ns = now_ns
        # A bag may play so fast that arrival times say nothing.
        if arrivals.unanswered_ns > self._pairer.max_age_ns + pace_ns and self.usable(sensor):
            self._lose(sensor, SensorState.SILENT)
        arrivals.unanswered_ns += other.period_ns

    def _lagging(self, sensor: Sensor, frame: StampedMessage) -> tuple[Sensor, SensorState] | None:
        """The stream that this frame shows to be late or on another clock, if any."""
        arrivals, other = self._arrivals[sensor], self._pairer.tracks[OTHER[sensor]]
        excused = (
            arrivals.excused_until_ns is not None and frame.arrival_ns <= arrivals.excused_until_ns
        )
        if excused or other.newest is None or other.newest.epoch != frame.epoch:
            return None
        waited_ns = min(frame.arrival_ns - other.newest.arrival_ns, other.pace_ns)
        other_now_ns = other.newest.stamp_ns + waited_ns * other.period_ns // (other.pace_ns or 1)
        lag_ns = other_now_ns - frame.stamp_ns
        is_late = self._monitors[sensor].state is SensorState.LATE
        if lag_ns > self._pairer.other_clock_ns and not is_late:
            # Either clock may be the wrong one. Masks belong to the RGB camera's.
            return "aux", SensorState.OTHER_CLOCK
        return (sensor, SensorState.LATE) if lag_ns > self._pairer.max_age_ns else None

    def _lose(self, sensor: Sensor, state: SensorState) -> None:
        self._monitors[sensor].fell_out_of_step(state)
