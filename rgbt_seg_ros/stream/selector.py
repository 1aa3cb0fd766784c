"""Which frames make the next mask: both sensors' while both are well, or else one's."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..pairing import OTHER, SECOND, Frame, Pair, Pairer, Sensor
from ..settings import Settings
from .liveness import Liveness


@dataclass
class Intake:
    """What one topic has delivered, new frames or not."""

    messages: int = 0
    frames: int = 0
    arrival_ns: int | None = None
    ignored: Literal["repeat", "stamp", "broken"] | None = None
    """Why the last message was no new frame."""
    data: Any = None
    """The last message's bytes."""


def stamp_ns_of(message: Any) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


class Selector:
    """Decodes nothing and needs no model. Arrival times may come from any steady clock."""

    def __init__(self, settings: Settings) -> None:
        self._skip_repeats = settings.skip_repeats
        self._offsets_ns = {"rgb": 0, "aux": round(settings.time_offset * SECOND)}
        self.pairer = Pairer(round(settings.max_age * SECOND))
        self.liveness = Liveness(self.pairer)
        self.intakes: dict[Sensor, Intake] = {"rgb": Intake(), "aux": Intake()}
        self.distrusted: Sensor | None = None
        """A sensor whose frames arrive but show nothing. They go along as probes."""
        self._probed: Frame | None = None
        self._polled_ns = 0

    def add(self, sensor: Sensor, message: Any, arrival_ns: int) -> list[Pair]:
        """Take one Image or CompressedImage, and give the pairs that are now ready."""
        intake, previous = self.intakes[sensor], self.pairer.tracks[sensor].newest
        stamp_ns = stamp_ns_of(message) + self._offsets_ns[sensor]
        intake.messages, intake.arrival_ns, intake.ignored = intake.messages + 1, arrival_ns, None
        data_before, intake.data = intake.data, message.data
        if previous and self._skip_repeats and _same_bytes(message.data, data_before):
            intake.ignored = "repeat"
        elif previous and stamp_ns == previous.stamp_ns:
            intake.ignored = "stamp"
            if sensor == "rgb" and self.is_stalled("rgb", arrival_ns):
                return self._unstamped(replace(previous, arrival_ns=arrival_ns, message=message))
        else:
            intake.frames += 1
            frame = self.pairer.add(sensor, stamp_ns, arrival_ns, message)
            self.liveness.heard(sensor, frame, previous)
        return self.poll(arrival_ns)

    def reject(self, sensor: Sensor, arrival_ns: int) -> None:
        """Count a message that is too broken to be a frame."""
        intake = self.intakes[sensor]
        intake.messages += 1
        intake.arrival_ns, intake.ignored = arrival_ns, "broken"

    def deadline_ns(self) -> int | None:
        """When `poll` may give something although no message has come."""
        deadlines = [self.liveness.lost_at_ns(sensor) for sensor in OTHER]
        return min((d for d in deadlines if d is not None), default=self._patience_ends_ns())

    def poll(self, now_ns: int) -> list[Pair]:
        """The pairs that time alone has settled."""
        self.liveness.check(now_ns)
        in_use = self.in_use()
        self._polled_ns = now_ns
        if len(in_use) == 2:
            follower = OTHER[self.pairer.leader]
            return self.pairer.pairs(patient=now_ns < self.liveness.silent_at_ns(follower))
        if not in_use:
            return []
        absent = self.liveness.pulses[OTHER[in_use[0]]]
        # What a stream sent before it stopped is still good.
        stopped = absent.loss == "silent" and not absent.good_frames and not self.distrusted
        pairs = self.pairer.pairs(patient=in_use[0] != self.pairer.leader) if stopped else []
        return pairs + [self._with_probe(pair) for pair in self.pairer.alone(in_use[0])]

    def finish(self) -> list[Pair]:
        """What is left when a recording ends."""
        heard = [sensor for sensor in self.in_use() if self.intakes[sensor].frames]
        if len(heard) == 2:
            pairs = self.pairer.pairs(patient=False)
            # It may have ended too soon to find out that the streams cannot be paired.
            return pairs if self.pairer.last_mask else self.pairer.alone("rgb")
        return self.pairer.alone(heard[0]) if heard else []

    def in_use(self) -> list[Sensor]:
        usable = [sensor for sensor in OTHER if self.liveness.usable(sensor)]
        return [sensor for sensor in usable if sensor != self.distrusted] or usable

    def is_stalled(self, sensor: Sensor, now_ns: int) -> bool:
        """Whether it has had no new frame for long, whatever the other stream does."""
        newest = self.pairer.tracks[sensor].newest
        return newest is None or now_ns - newest.arrival_ns > self.stall_ns(sensor)

    def stall_ns(self, sensor: Sensor) -> int:
        return max(3 * self.liveness.pace_ns(sensor), self.pairer.max_age_ns)

    def _unstamped(self, frame: Frame) -> list[Pair]:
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
        if absent != self.distrusted or newest is self._probed:
            return pair
        self._probed = newest
        return replace(pair, probe=newest)


def _same_bytes(first: Any, second: Any) -> bool:
    a, b = np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)
    # A sparse look settles nearly every case without reading megabytes.
    step = a.size // 256 | 1
    return np.array_equal(a[::step], b[::step]) and np.array_equal(a, b)
