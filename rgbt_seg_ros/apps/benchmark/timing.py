"""What the benchmark's sections share: its settings, its frames and its stopwatch."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...datasets import Dataset, Frame
from ...demo.scene import street_scene
from ...inference.segmenter import Segmenter
from ...sensors.geometry import ArrayPair, Size, resize

SIZES: tuple[Size, ...] = ((320, 240), (640, 480), (1920, 1080))
_, VGA, FULL_HD = SIZES

Rows = dict[str, dict[str, float]]
"""A section's result: named rows of named figures."""

_TURNS = 4


@dataclass(frozen=True)
class Plan:
    backend: str
    precision: str
    threads: int
    frames: int
    """Timed calls for each figure; slow baselines take a tenth as many."""
    pairs: int
    """Sent to the node at each rate."""
    data: Dataset | None = None

    def __post_init__(self) -> None:
        if self.data and (self.data.modality, self.data.annotation) != ("thermal", "masks"):
            raise UserError(f"{self.data.root} must hold RGB and thermal frames with masks.")

    def segmenter(self, model: str | Path = "street", **settings: Any) -> Segmenter:
        settings = {"precision": self.precision, "threads": self.threads, **settings}
        return Segmenter(model, self.backend, **settings)

    def scenes(self, size: Size, count: int = 16) -> list[Frame]:
        """The dataset's frames, stretched to `size`, or a drive down the generated street."""
        if self.data is None:
            return [street_scene(time_s=number / 30, size=size) for number in range(count)]
        samples = self.data.samples(next(iter(self.data.splits)))
        frames = (samples[number % len(samples)].read() for number in range(count))
        return [
            Frame(resize(f.rgb, size), resize(f.aux, size), resize(f.labels, size, nearest=True))
            for f in frames
        ]

    def arrays(self, size: Size, count: int = 16) -> list[ArrayPair]:
        """With thermal as 16-bit counts."""
        return [
            (f.rgb, 7000 + 6 * f.aux.astype(np.uint16) if f.aux.dtype == np.uint8 else f.aux)
            for f in self.scenes(size, count)
        ]


def race(
    runners: Mapping[str, Callable[[int], object]],
    calls: int,
    period_s: float = 0,
    slow: Collection[str] = (),
) -> dict[str, list[float]]:
    """Each runner's milliseconds a call. They take turns, so that a busy spell hits all alike.

    With a `period_s`, calls start no more often than that, as a camera's frames would. `slow`
    runners make a tenth of the calls.
    """
    times: dict[str, list[float]] = {name: [] for name in runners}
    turns = min(_TURNS, calls)
    for turn in range(turns):
        for name, run in runners.items():
            run(calls)  # untimed: the other runner has emptied the caches
            for number in range(turn, calls, turns)[:: 10 if name in slow else 1]:
                started = time.perf_counter()
                run(number)
                times[name].append(1000 * (time.perf_counter() - started))
                if (spare_s := started + period_s - time.perf_counter()) > 0:
                    time.sleep(spare_s)
    return times


def cycling(function: Callable[..., object], inputs: Sequence[tuple]) -> Callable[[int], object]:
    return lambda number: function(*inputs[number % len(inputs)])


def spread(times_ms: Sequence[float]) -> dict[str, float]:
    median_ms, p99_ms = np.percentile(times_ms, (50, 99)).tolist()
    return {"median_ms": median_ms, "p99_ms": p99_ms}


def against(times: Mapping[str, Sequence[float]], ours: str, other: str) -> dict[str, float]:
    """Our spread, the other's median, and our median over theirs."""
    figures, other_ms = spread(times[ours]), float(np.median(times[other]))
    return figures | {f"{other}_ms": other_ms, "ratio": figures["median_ms"] / other_ms}
