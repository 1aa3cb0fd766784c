"""Which frames make the next mask: both sensors' while both are well, or else one's."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ..core.units import SECOND
from ..sensors.messages import stamp_ns_of
from .liveness import Liveness
from .pairing import OTHER, Pair, Pairer, Sensor, StampedMessage
from .sensor_state import SensorMonitor, SensorState
from .settings import Settings


class Matcher(Protocol):
    """Another way to choose fused pairs. Liveness and fallback remain the selector's."""

    def add(self, sensor: Sensor, frame: StampedMessage) -> list[Pair]: ...


class Selector:
    """Decodes nothing and needs no model. Arrival times may come from any steady clock."""

    def __init__(self, settings: Settings, matcher: Matcher | None = None) -> None:
        self._settings, self._matcher = settings, matcher
        self.correction_ns = 0
        """Added to the second camera's stamps, beyond `time_offset`."""
        self._offsets_ns = {"rgb": 0, "aux": round(settings.time_offset * SECOND)}
        self.monitors = {sensor: SensorMonitor() for sensor in OTHER}
        self.pairer = Pairer(round(settings.max_age * SECOND))
        self.liveness = Liveness(self.pairer, self.monitors)
        self._matched: list[Pair] = []
        self._probed: StampedMessage | None = None
        self._polled_ns = 0

    def change(self, settings: Settings, matcher: Matcher | None) -> None:
        """A new `time_offset` replaces what was measured, which it may well include."""
        old, self._settings = self._settings, settings
        self.pairer.max_age_ns = round(settings.max_age * SECOND)
        if (settings.sync, settings.slop) != (old.sync, old.slop):
            self._matcher = matcher
        if settings.time_offset != old.time_offset:
            self.correct_stamps(round(settings.time_offset * SECOND) - self._offsets_ns["aux"])
            self.correction_ns = 0

    def add(self, sensor: Sensor, message: Any, arrival_ns: int) -> list[Pair]:
        """Take one Image or CompressedImage, and give the pairs that are now ready."""
        monitor, previous = self.monitors[sensor], self.pairer.tracks[sensor].newest
        stamp_ns = stamp_ns_of(message) + self._offsets_ns[sensor]
        data_before, monitor.data = monitor.data, message.data
        monitor.stamps_ns.append(stamp_ns)
        skips_repeats = self._settings.skip_repeats and not self._settings.use_sim_time
        if previous and skips_repeats and _same_bytes(message.data, data_before):
            monitor.received(arrival_ns, "repeat")
        elif previous and stamp_ns == previous.stamp_ns:
            monitor.received(arrival_ns, "stamp")
            if sensor == "rgb" and self.is_stalled("rgb", arrival_ns):
                return self._unstamped(replace(previous, arrival_ns=arrival_ns, message=message))
        else:
            monitor.received(arrival_ns)
            frame = self.pairer.add(sensor, stamp_ns, arrival_ns, message)
            self.liveness.heard(sensor, frame, previous)
            self._matched = self._matcher.add(sensor, frame) if self._matcher else []
        return self.poll(arrival_ns)

    def correct_stamps(self, by_ns: int) -> None:
        """Moves the second camera's clock."""
        self.correction_ns += by_ns
        self._offsets_ns["aux"] += by_ns
        self.pairer.tracks["aux"].shift(by_ns)

    def deadline_ns(self) -> int | None:
        """When `poll` may give something although no message has come."""
        deadlines = [self.liveness.lost_at_ns(sensor) for sensor in OTHER]
        return min((d for d in deadlines if d is not None), default=self._patience_ends_ns())

    def poll(self, now_ns: int) -> list[Pair]:
        """The pairs that time alone has settled."""
        self.liveness.check(now_ns)
        in_use = self.in_use()
        self._polled_ns = now_ns
        matched, self._matched = self._matched, []
        if len(in_use) == 2:
            follower = OTHER[self.pairer.leader]
            pairs = self.pairer.pairs(patient=now_ns < self.liveness.silent_at_ns(follower))
            return matched if self._matcher else pairs
        if not in_use:
            return []
        # What a stream sent before it stopped is still good.
        stopped = self.monitors[OTHER[in_use[0]]].state is SensorState.SILENT
        flush = stopped and not self._matcher
        pairs = self.pairer.pairs(patient=in_use[0] != self.pairer.leader) if flush else []
        return pairs + [self._with_probe(pair) for pair in self.pairer.alone(in_use[0])]

    def finish(self) -> list[Pair]:
        """What is left when a recording ends."""
        heard = [sensor for sensor in self.in_use() if self.monitors[sensor].frames]
        if len(heard) == 2:
            pairs = self.pairer.pairs(patient=False)
            # It may have ended too soon to find out that the streams cannot be paired.
            return pairs if self.pairer.last_mask else self.pairer.alone("rgb")
        return self.pairer.alone(heard[0]) if heard else []

    def in_use(self) -> list[Sensor]:
        """The trusted sensors; else a late one; else those whose pictures may come back."""
        timely = [sensor for sensor in OTHER if self.liveness.usable(sensor)]
        trusted = [sensor for sensor in timely if not self.monitors[sensor].state.is_distrusted]
        if trusted == ["aux"] and not self.monitors["aux"].can_serve_alone:
            trusted = []
        late = [sensor for sensor in OTHER if self.monitors[sensor].state is SensorState.LATE]
        return trusted or (late if timely else []) or timely

    def is_stalled(self, sensor: Sensor, now_ns: int) -> bool:
        """Whether it has had no new frame for long, whatever the other stream does."""
        newest = self.pairer.tracks[sensor].newest
        return newest is None or now_ns - newest.arrival_ns > self.stall_ns(sensor)

    def stall_ns(self, sensor: Sensor) -> int:
        return max(3 * self.liveness.pace_ns(sensor), self.pairer.max_age_ns)

    def _unstamped(self, frame: StampedMessage) -> list[Pair]:
        """RGB without stamps cannot be paired, but it is better than no sensor at all."""
        if self.is_stalled("aux", frame.arrival_ns):
            return [Pair(frame, None)]
        return self.poll(frame.arrival_ns)

    def _patience_ends_ns(self) -> int | None:
        if not self.pairer.waiting(self.pairer.leader):
            return None
        ends_ns = self.liveness.silent_at_ns(OTHER[self.pairer.leader])
        return ends_ns if ends_ns > self._polled_ns else None

    def _with_probe(self, pair: Pair) -> Pair:
        absent: Sensor = "aux" if pair.rgb else "rgb"
        newest = self.pairer.tracks[absent].newest
        if not self.monitors[absent].state.is_distrusted or newest is self._probed:
            return pair
        self._probed = newest
        return replace(pair, probe=newest)


def _same_bytes(first: Any, second: Any) -> bool:
    a, b = np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)
    # A sparse look settles nearly every case without reading megabytes.
    step = a.size // 256 | 1
    return np.array_equal(a[::step], b[::step]) and np.array_equal(a, b)
