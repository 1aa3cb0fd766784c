"""Stamps in, pairs out: each frame of the slower stream with the nearest frame of the other."""

from collections import deque
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Any, Literal

from ..core.units import MS, SECOND

Sensor = Literal["rgb", "aux"]
"""`aux` is the second camera: thermal or depth."""

OTHER: dict[Sensor, Sensor] = {"rgb": "aux", "aux": "rgb"}

_GAPS_KEPT = 16
_SIMULTANEOUS_NS = 2 * MS
_KEPT_BEYOND_MAX_AGE_NS, _MOST_FRAMES_KEPT = 400 * MS, 128


@dataclass(frozen=True, eq=False)
class StampedMessage:
    stamp_ns: int
    """On the RGB camera's clock."""
    arrival_ns: int
    epoch: int
    """How often the clock had jumped back."""
    message: Any

    @property
    def time_ns(self) -> int:
        """A time that never goes back, on which frames from different epochs lie far apart."""
        return (self.epoch << 64) + self.stamp_ns


@dataclass(frozen=True, eq=False)
class Pair:
    """The frames for one mask. One of the two is None when its sensor is lost."""

    rgb: StampedMessage | None
    aux: StampedMessage | None
    probe: StampedMessage | None = None
    """A frame of the absent sensor, to check whether its picture has come back."""

    @property
    def fused(self) -> bool:
        return self.rgb is not None and self.aux is not None

    @property
    def main(self) -> StampedMessage:
        """The frame whose stamp the mask takes."""
        frame = self.rgb or self.aux
        assert frame is not None
        return frame


class Track:
    """One stream's recent frames and its rhythm."""

    def __init__(self) -> None:
        self.frames: deque[StampedMessage] = deque()
        self.newest: StampedMessage | None = None
        self.used_ns: int | None = None
        self.period_ns = 0
        """Between stamps; 0 until it is known."""
        self.pace_ns = 0
        """Between arrivals. It exceeds the period when a bag or a simulator runs slowly."""
        self.shortest_gap_ns = 0
        """No frame is expected sooner than this after the last."""
        self._gaps: deque[int] = deque(maxlen=_GAPS_KEPT)
        self._waits: deque[int] = deque(maxlen=_GAPS_KEPT)

    def add(self, frame: StampedMessage, keep_ns: int) -> None:
        if self.newest and frame.stamp_ns > self.newest.stamp_ns:
            self._gaps.append(frame.stamp_ns - self.newest.stamp_ns)
            self._waits.append(frame.arrival_ns - self.newest.arrival_ns)
            self.period_ns = _usual(self._gaps)
            self.pace_ns = max(self.period_ns, _usual(self._waits))
            # The jitter seen so far, doubled: waiting costs less than a pair that is not nearest.
            jitter_ns = self.period_ns - min(self._gaps)
            share = 0.9 if len(self._gaps) >= _GAPS_KEPT // 2 else 0.5
            self.shortest_gap_ns = min(int(share * self.period_ns), self.period_ns - 2 * jitter_ns)
        self.newest = frame
        self.frames.append(frame)
        while len(self.frames) > min(3 + keep_ns // max(self.period_ns, 1), _MOST_FRAMES_KEPT):
            self.frames.popleft()

    def shift(self, by_ns: int) -> None:
        """Restamps what it holds, so that a corrected clock is not taken for one that jumped."""
        self.frames = deque(replace(f, stamp_ns=f.stamp_ns + by_ns) for f in self.frames)
        self.newest = self.frames[-1] if self.frames else None
        self.used_ns = None if self.used_ns is None else self.used_ns + by_ns

    def nearest(self, stamp_ns: int) -> StampedMessage | None:
        return min(self.frames, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)

    def use(self, frame: StampedMessage) -> None:
        self.used_ns = frame.time_ns
        while self.frames[0] is not frame:
            self.frames.popleft()


def _usual(gaps: deque[int]) -> int:
    """The mean, without the gaps that dropped frames left."""
    longest = 1.5 * median_low(gaps)
    regular = [gap for gap in gaps if gap <= longest] or [0]
    return sum(regular) // len(regular)


class Pairer:
    """Has no clock: every time comes from the caller. Masks come in the order of their stamps."""

    def __init__(self, max_age_ns: int) -> None:
        self.max_age_ns = max_age_ns
        """Streams further apart than this are not late: they are on different clocks."""
        self.tracks: dict[Sensor, Track] = {"rgb": Track(), "aux": Track()}
        self.leader: Sensor = "rgb"
        """The slower stream, or RGB when the rates are alike."""
        self.unpaired = 0
        """Frames of the leader for which the other stream had nothing near enough."""
        self.unpaired_in_a_row = 0
        self._epoch = 0
        self._jump_arrival_ns = 0
        self.last_mask: StampedMessage | None = None

    @property
    def other_clock_ns(self) -> int:
        return 4 * self.max_age_ns

    def add(
        self, sensor: Sensor, stamp_ns: int, arrival_ns: int, message: Any = None
    ) -> StampedMessage:
        track = self.tracks[sensor]
        frame = StampedMessage(
            stamp_ns, arrival_ns, self._epoch_of(track, stamp_ns, arrival_ns), message
        )
        track.add(frame, self.max_age_ns + _KEPT_BEYOND_MAX_AGE_NS)
        rgb_ns, aux_ns = (track.period_ns or float("inf") for track in self.tracks.values())
        margin = 1.04 if self.leader == "aux" else 1.08
        self.leader = "aux" if aux_ns > margin * rgb_ns else "rgb"
        return frame

    def waiting(self, sensor: Sensor) -> list[StampedMessage]:
        """The frames that could still make the next mask, oldest first."""
        track = self.tracks[sensor]
        return [frame for frame in track.frames if self._is_fresh(track, frame)]

    def pairs(self, patient: bool = True) -> list[Pair]:
        """Every pair that is now certain; if not `patient`, the best that the frames allow."""
        found = []
        for frame in self.waiting(self.leader):
            # A thermal frame may serve twice, but two masks must not share an RGB stamp.
            candidates = self.tracks["aux"].frames if self.leader == "rgb" else self.waiting("rgb")
            before = next((f for f in reversed(candidates) if f.time_ns <= frame.time_ns), None)
            after = next((f for f in candidates if f.time_ns > frame.time_ns), None)
            partner = self._nearest(frame, before, after)
            if partner and (not patient or self._is_certain(frame, partner)):
                rgb, aux = (frame, partner) if self.leader == "rgb" else (partner, frame)
                found.append(self._taken(Pair(rgb, aux)))
                self.unpaired_in_a_row = 0
            elif after and not partner and self._knows_periods():
                self.tracks[self.leader].use(frame)
                self.unpaired += 1
                self.unpaired_in_a_row += bool(before and before.epoch == after.epoch)
            elif partner or not after:
                break
        return found

    def alone(self, sensor: Sensor) -> list[Pair]:
        """Every waiting frame of one stream, without a partner."""
        return [
            self._taken(Pair(frame, None) if sensor == "rgb" else Pair(None, frame))
            for frame in self.waiting(sensor)
        ]

    def forget_unpaired(self) -> None:
        self.unpaired_in_a_row = 0

    def _epoch_of(self, track: Track, stamp_ns: int, arrival_ns: int) -> int:
        last = track.newest
        if last is None:
            return self._epoch
        if stamp_ns < last.stamp_ns:
            if last.epoch == self._epoch:
                if all(t.newest is None or t.newest.epoch == last.epoch for t in self._both()):
                    self._jump_arrival_ns = arrival_ns
                self._epoch += 1
            return self._epoch
        # Frames from before the other stream's jump may still be on their way.
        in_flight = arrival_ns - self._jump_arrival_ns <= self.max_age_ns
        return last.epoch if in_flight else self._epoch

    def _both(self) -> tuple[Track, Track]:
        return self.tracks[self.leader], self.tracks[OTHER[self.leader]]

    def _knows_periods(self) -> bool:
        return all(track.period_ns for track in self._both())

    def _is_fresh(self, track: Track, frame: StampedMessage) -> bool:
        if track.used_ns is not None and frame.time_ns <= track.used_ns:
            return False
        last = self.last_mask
        if last is None or frame.time_ns > last.time_ns:
            return True
        return frame.epoch == last.epoch and last.stamp_ns - frame.stamp_ns > self.other_clock_ns

    def _nearest(
        self, frame: StampedMessage, before: StampedMessage | None, after: StampedMessage | None
    ) -> StampedMessage | None:
        """The nearer neighbour, if it is within about half the faster period."""
        neighbours = [f for f in (before, after) if f]
        if not neighbours:
            return None
        nearest = min(neighbours, key=lambda f: abs(f.time_ns - frame.time_ns))
        period_ns = self._both()[1].period_ns or SECOND // 30
        consecutive = before and after and after.time_ns - before.time_ns < 1.5 * period_ns
        near = consecutive or abs(nearest.time_ns - frame.time_ns) <= 0.6 * period_ns
        return nearest if near else None

    def _is_certain(self, frame: StampedMessage, partner: StampedMessage) -> bool:
        """Whether no frame that is still to come could be nearer."""
        skew_ns = abs(frame.time_ns - partner.time_ns)
        follower = self._both()[1]
        if not self._knows_periods():
            return skew_ns <= _SIMULTANEOUS_NS
        passed = follower.frames[-1].time_ns >= frame.time_ns
        return passed or 2 * skew_ns <= follower.shortest_gap_ns

    def _taken(self, pair: Pair) -> Pair:
        for track, frame in zip(self.tracks.values(), (pair.rgb, pair.aux), strict=True):
            if frame:
                track.use(frame)
        self.last_mask = pair.main
        return pair
