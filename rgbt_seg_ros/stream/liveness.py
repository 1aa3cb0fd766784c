"""Whether each stream is keeping up, judged by arrival times and the other stream's stamps."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median_low
from typing import Literal

from ..pairing import MS, OTHER, Frame, Pairer, Sensor

Loss = Literal["silent", "late", "clock", "unpaired"]

SILENT_PERIODS = 2.5
"""One dropped frame is no loss, and the other sensor takes over within three periods."""
PROBATION_FRAMES = 3

_OVERDUE_PERIODS = 1.5
_SLOW_CAMERA_PERIOD_NS = 125 * MS
_LONGEST_PROBATION, _FRAMES_TO_FORGIVE = 24, 30
_MOST_UNPAIRED = 5


@dataclass
class Pulse:
    loss: Loss | None = None
    quiet_since_ns: int | None = None
    """Its last arrival, moved on by any time for which both streams were quiet."""
    missed_ns: int | None = None
    """When the other stream was first heard while this one was overdue."""
    unanswered_ns: int = 0
    """How far the other stream's stamps have moved since this one was heard."""
    excused_until_ns: int | None = None
    good_frames: int = 0
    probation: int = PROBATION_FRAMES
    losses: int = 0
    transits: deque[int] = field(default_factory=lambda: deque(maxlen=9))


class Liveness:
    """A stream is only lost while the other flows, so a paused bag loses neither."""

    def __init__(self, pairer: Pairer) -> None:
        self._pairer = pairer
        self.pulses: dict[Sensor, Pulse] = {"rgb": Pulse(), "aux": Pulse()}

    def usable(self, sensor: Sensor) -> bool:
        """A stream on probation serves at once if there is no other."""
        pulse = self.pulses[sensor]
        return not pulse.loss or (pulse.good_frames > 0 and bool(self.pulses[OTHER[sensor]].loss))

    def pace_ns(self, sensor: Sensor) -> int:
        """Until it is known, that of a slow camera at the other stream's playback speed."""
        own, other = (self._pairer.tracks[s] for s in (sensor, OTHER[sensor]))
        if own.pace_ns or not other.period_ns:
            return own.pace_ns or _SLOW_CAMERA_PERIOD_NS
        return max(_SLOW_CAMERA_PERIOD_NS, other.period_ns) * other.pace_ns // other.period_ns

    def silent_at_ns(self, sensor: Sensor) -> int:
        """When the stream will have been quiet for too long."""
        quiet_since_ns = self.pulses[sensor].quiet_since_ns or 0
        return quiet_since_ns + int(SILENT_PERIODS * self.pace_ns(sensor))

    def lost_at_ns(self, sensor: Sensor) -> int | None:
        """When the stream will be lost unless it is heard, or None if nothing misses it."""
        missed_ns = self.pulses[sensor].missed_ns
        if missed_ns is None or not self.usable(sensor):
            return None
        return max(self.silent_at_ns(sensor), missed_ns + self.pace_ns(sensor) // 2)

    def offset_ns(self) -> int | None:
        """How far the second stream's stamps run behind RGB's, as they arrive."""
        rgb, aux = (pulse.transits for pulse in self.pulses.values())
        return median_low(aux) - median_low(rgb) if rgb and aux else None

    def heard(self, sensor: Sensor, frame: Frame, previous: Frame | None) -> None:
        """Judge a new frame, and what it says of the other stream."""
        pulse = self.pulses[sensor]
        if previous and frame.arrival_ns > previous.arrival_ns + 3 * self.pace_ns(sensor):
            pulse.good_frames = 0
        pulse.quiet_since_ns, pulse.missed_ns, pulse.unanswered_ns = frame.arrival_ns, None, 0
        pulse.transits.append(frame.arrival_ns - frame.stamp_ns)
        pulse.good_frames += 1
        self._judge_lag(sensor, frame)
        if pulse.loss and pulse.good_frames >= pulse.probation:
            pulse.loss, self._pairer.unpaired_in_a_row = None, 0
        if pulse.good_frames >= pulse.probation + _FRAMES_TO_FORGIVE:
            pulse.probation, pulse.losses = PROBATION_FRAMES, 0
        self._miss(OTHER[sensor], frame, previous)

    def check(self, now_ns: int) -> None:
        for sensor in OTHER:
            lost_at_ns = self.lost_at_ns(sensor)
            if lost_at_ns is not None and now_ns >= lost_at_ns:
                self._lose(sensor, "silent")
        if self._pairer.unpaired_in_a_row >= _MOST_UNPAIRED:
            self._pairer.unpaired_in_a_row = 0
            self._lose("aux", "unpaired")

    def _miss(self, sensor: Sensor, witness: Frame, previous: Frame | None) -> None:
        """The other stream delivered `witness`: is this one overdue?"""
        pulse, other = self.pulses[sensor], self._pairer.tracks[OTHER[sensor]]
        now_ns, pace_ns = witness.arrival_ns, self.pace_ns(sensor)
        if pulse.quiet_since_ns is None:
            pulse.quiet_since_ns = now_ns
        if previous:
            wait_ns = now_ns - previous.arrival_ns
            if wait_ns > _OVERDUE_PERIODS * other.pace_ns:
                pulse.quiet_since_ns = min(now_ns, pulse.quiet_since_ns + wait_ns - other.pace_ns)
            if witness.stamp_ns - previous.stamp_ns > SILENT_PERIODS * other.period_ns:
                # The clock leapt ahead, which makes frames that are on their way look late.
                pulse.excused_until_ns = now_ns + self._pairer.max_age_ns
        overdue = now_ns - pulse.quiet_since_ns >= _OVERDUE_PERIODS * pace_ns
        no_other_witness_soon = other.pace_ns > 2 * pace_ns
        if pulse.missed_ns is None and (overdue or no_other_witness_soon):
            pulse.missed_ns = now_ns
        # A bag may play so fast that arrival times say nothing.
        if pulse.unanswered_ns > self._pairer.max_age_ns + pace_ns and self.usable(sensor):
            self._lose(sensor, "silent")
        pulse.unanswered_ns += other.period_ns

    def _judge_lag(self, sensor: Sensor, frame: Frame) -> None:
        pulse, other = self.pulses[sensor], self._pairer.tracks[OTHER[sensor]]
        excused = pulse.excused_until_ns is not None and frame.arrival_ns <= pulse.excused_until_ns
        if excused or other.newest is None or other.newest.epoch != frame.epoch:
            return
        waited_ns = min(frame.arrival_ns - other.newest.arrival_ns, other.pace_ns)
        other_now_ns = other.newest.stamp_ns + waited_ns * other.period_ns // (other.pace_ns or 1)
        lag_ns = other_now_ns - frame.stamp_ns
        if lag_ns > self._pairer.other_clock_ns and pulse.loss != "late":
            # Either clock may be the wrong one. Masks belong to the RGB camera's.
            self._lose("aux", "clock")
        elif lag_ns > self._pairer.max_age_ns:
            self._lose(sensor, "late")

    def _lose(self, sensor: Sensor, loss: Loss) -> None:
        pulse = self.pulses[sensor]
        if not pulse.loss:
            # A stream that keeps failing has to behave for longer each time.
            pulse.probation = min(PROBATION_FRAMES << pulse.losses, _LONGEST_PROBATION)
            pulse.losses = min(pulse.losses + 1, 8)
        pulse.loss, pulse.good_frames = loss, 0
