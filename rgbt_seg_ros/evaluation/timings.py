"""How long each stage takes, in memory that does not grow with the run."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from time import perf_counter

_BIN_RATIO = 1.02


@dataclass(frozen=True)
class StageTime:
    stage: str
    calls: int
    median_ms: float
    p99_ms: float


class Timings:
    """Wall-clock times, each rounded to within one percent."""

    def __init__(self) -> None:
        self._bins: dict[str, Counter[int]] = {}
        self._lock = Lock()

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        step = round(math.log(max(perf_counter() - start, 1e-7) * 1e3, _BIN_RATIO))
        with self._lock:
            self._bins.setdefault(stage, Counter())[step] += 1

    def stages(self) -> list[StageTime]:
        return [
            StageTime(stage, bins.total(), _quantile_ms(bins, 0.5), _quantile_ms(bins, 0.99))
            for stage, bins in self._bins.items()
        ]


def _quantile_ms(bins: Counter[int], share: float) -> float:
    remaining = share * bins.total()
    for step in sorted(bins):
        remaining -= bins[step]
        if remaining <= 0:
            break
    return _BIN_RATIO**step
