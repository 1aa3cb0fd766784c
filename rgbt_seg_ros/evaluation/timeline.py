"""How the sensors behaved over a recording, in a fixed number of time bins."""

import heapq
from dataclasses import dataclass

import numpy as np

from ..core.units import MS
from ..stream.liveness import SILENT_PERIODS
from ..stream.pairing import Sensor
from .timings import Durations

_MOST_BINS, _SHORTEST_BIN_S = 240, 0.25
_EVENTS_KEPT = 100


@dataclass(frozen=True, order=True)
class Interval:
    duration_s: float
    start_s: float
    what: str


class Series:
    """The mean and the largest of the values in each bin; NaN where there were none."""

    def __init__(self, span_s: tuple[float, float]) -> None:
        self._start_s, length_s = span_s[0], max(span_s[1] - span_s[0], 1e-9)
        bins = int(np.clip(length_s / _SHORTEST_BIN_S, 1, _MOST_BINS))
        self._bin_s = length_s / bins
        self._sums, self._counts = np.zeros(bins), np.zeros(bins)
        self.peaks = np.full(bins, np.nan)

    def add(self, time_s: float, value: float, since_s: float | None = None) -> None:
        """With `since_s`, the value holds for every bin from then on."""
        last = self._place(time_s)
        for place in range(last if since_s is None else self._place(since_s), last + 1):
            self._sums[place] += value
            self._counts[place] += 1
            self.peaks[place] = np.fmax(self.peaks[place], value)

    def _place(self, time_s: float) -> int:
        return min(max(int((time_s - self._start_s) / self._bin_s), 0), len(self._sums) - 1)

    def means(self) -> np.ndarray:
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)


class Stream:
    """One camera's new frames, or the masks. Periods are between stamps, not arrivals."""

    def __init__(self, name: str, span_s: tuple[float, float]) -> None:
        self.name, self._span_s = name, span_s
        self.frames = self.repeats = self.jumps_back = 0
        self.periods, self._periods_s = Durations(), Series(span_s)
        self.stamps_ns: tuple[int, int] | None = None
        """The lowest and the highest."""
        self._longest: list[Interval] = []
        self._first_s, self.last_s, self._last_ns = span_s[1], span_s[1], 0

    def add(self, time_s: float, stamp_ns: int) -> None:
        if not self.frames:
            self._first_s = time_s
        elif stamp_ns < self._last_ns:
            self.jumps_back += 1
        elif stamp_ns > self._last_ns:
            period_ms = (stamp_ns - self._last_ns) / MS
            self.periods.add(period_ms)
            self._periods_s.add(time_s, period_ms / 1e3, since_s=self.last_s)
            _keep_longest(self._longest, Interval(period_ms / 1e3, self.last_s, self.name))
        lowest, highest = self.stamps_ns or (stamp_ns, stamp_ns)
        self.stamps_ns = min(lowest, stamp_ns), max(highest, stamp_ns)
        self.frames, self.last_s, self._last_ns = self.frames + 1, time_s, stamp_ns

    @property
    def rate_hz(self) -> float | None:
        period_ms = self.periods.quantile_ms(0.5)
        return 1e3 / period_ms if period_ms else None

    def rates_hz(self) -> np.ndarray:
        return np.nan_to_num(1 / self._periods_s.means())

    def gaps(self, end_s: float) -> list[Interval]:
        """The longest, a late start and an early end included."""
        start_s = self._span_s[0]
        edges = [
            Interval(min(self._first_s, end_s) - start_s, start_s, self.name),
            Interval(end_s - self.last_s, self.last_s, self.name),
        ]
        limit_s = SILENT_PERIODS / (self.rate_hz or SILENT_PERIODS)
        # Streams never start and stop together, so a short gap at either end means nothing.
        edges = [gap for gap in edges if gap.duration_s > max(limit_s, 0.5)]
        return edges + [gap for gap in self._longest if gap.duration_s > limit_s]


class Timeline:
    def __init__(self, span_s: tuple[float, float], names: dict[Sensor, str]) -> None:
        self.span_s, self.reached_s = span_s, span_s[0]
        self.cameras = {sensor: Stream(name, span_s) for sensor, name in names.items()}
        self.masks = Stream("masks", span_s)
        self.skews, self.skew_ms, self.confidence = Durations(), Series(span_s), Series(span_s)
        self._stretches: list[Interval] = []
        self._alone: Interval | None = None

    def add_mask(
        self, time_s: float, stamp_ns: int, alone: str | None, skew_ns: int | None
    ) -> None:
        """`alone` names the sensor if only one made the mask."""
        self.masks.add(time_s, stamp_ns)
        if skew_ns is not None:
            self.skews.add(abs(skew_ns) / MS)
            self.skew_ms.add(time_s, abs(skew_ns) / MS)
        if self._alone and self._alone.what != alone:
            _keep_longest(self._stretches, self._alone)
            self._alone = None
        if alone:
            start_s = self._alone.start_s if self._alone else time_s
            self._alone = Interval(time_s - start_s, start_s, alone)

    def one_sensor_stretches(self) -> list[Interval]:
        return self._stretches + ([self._alone] if self._alone else [])


def _keep_longest(events: list[Interval], event: Interval) -> None:
    (heapq.heappush if len(events) < _EVENTS_KEPT else heapq.heappushpop)(events, event)
