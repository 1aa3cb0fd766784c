"""What became of the last few seconds' pairs."""

from collections import Counter, deque
from typing import Literal

from ..core.units import SECOND

Outcome = Literal["fused", "single_sensor", "dropped"]

WINDOW_NS = 4 * SECOND


class RecentOutcomes:
    def __init__(self) -> None:
        self.totals: Counter[Outcome] = Counter()
        self.last_mask_ns: int | None = None
        self._events: deque[tuple[int, Outcome]] = deque()
        self._recent: Counter[Outcome] = Counter()

    def add(self, outcome: Outcome, now_ns: int) -> None:
        self.totals[outcome] += 1
        if outcome != "dropped":
            self.last_mask_ns = now_ns
        # One camera always starts before the other, and that is no fault.
        if outcome != "single_sensor" or self.totals["fused"]:
            self._events.append((now_ns, outcome))
            self._recent[outcome] += 1
        self._forget_before(now_ns - WINDOW_NS)

    def counts(self, now_ns: int) -> Counter[Outcome]:
        self._forget_before(now_ns - WINDOW_NS)
        return self._recent.copy()

    def _forget_before(self, time_ns: int) -> None:
        while self._events and self._events[0][0] < time_ns:
            self._recent[self._events.popleft()[1]] -= 1
