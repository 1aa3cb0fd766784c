"""Medians and tails of durations, in memory that does not grow with the run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

_BIN_RATIO = 1.002
_SHORTEST_MS = 1e-3


class Durations:
    """Each is rounded to within a thousandth."""

    def __init__(self) -> None:
        self._bins: Counter[int] = Counter()

    def add(self, duration_ms: float) -> None:
        self._bins[round(math.log(max(duration_ms, _SHORTEST_MS), _BIN_RATIO))] += 1

    def count(self, above_ms: float = 0) -> int:
        return sum(count for step, count in self._bins.items() if _BIN_RATIO**step > above_ms)

    def quantile_ms(self, share: float) -> float | None:
        remaining = share * self._bins.total()
        for step in sorted(self._bins):
            remaining -= self._bins[step]
            if remaining <= 0:
                return _BIN_RATIO**step
        return None


class Timings:
    """Wall-clock times by stage."""

    def __init__(self) -> None:
        self.stages: dict[str, Durations] = defaultdict(Durations)

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.stages[stage].add((perf_counter() - start) * 1e3)
