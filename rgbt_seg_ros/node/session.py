"""What runs while the node is active, and what it reports of itself."""

import time
from collections import Counter
from functools import partial

import numpy as np
from rclpy.node import Node

from ..pairing import MS, SECOND
from ..segmenter import Segmenter
from ..settings import Settings
from ..stream import Pipeline
from ..stream.health import Level, Problem
from .inputs import Input, Receiver
from .outputs import Outputs
from .worker import Worker

_FRAMES_WITHOUT_A_MASK = 5
_START_NS = 4 * SECOND


class Session:
    def __init__(
        self, node: Node, settings: Settings, segmenter: Segmenter, outputs: Outputs
    ) -> None:
        self._pipeline = Pipeline(settings, segmenter)
        self._worker = Worker(self._pipeline, partial(outputs.publish, segmenter))
        cameras = self._pipeline.cameras.items()
        self.inputs = {sensor: Input(node, camera.kind, settings) for sensor, camera in cameras}
        self._receiver = Receiver(node, self.inputs, self._worker.add)
        self._counts: Counter[str] = Counter()
        self._started_ns = self._counted_ns = time.monotonic_ns()

    def check(self) -> None:
        """Call about once a second. Raises if a thread has died or hangs."""
        self._receiver.check()
        self._worker.check()

    def close(self) -> None:
        self._receiver.close()
        self._worker.stop()

    def is_starting(self) -> bool:
        """Whether a camera that has sent nothing may just not have been discovered yet."""
        heard = all(intake.messages for intake in self._pipeline.selector.intakes.values())
        return not heard and time.monotonic_ns() - self._started_ns < _START_NS

    def report(self) -> tuple[list[Problem], dict[str, object]]:
        """The problems, and the figures of `/diagnostics`. Rates are since the last report."""
        pipeline, selector = self._pipeline, self._pipeline.selector
        with self._worker.lock:
            now_ns = time.monotonic_ns()
            problems, offset_ns = pipeline.problems(now_ns), selector.liveness.offset_ns()
            latencies_ns, skews_ns = list(self._worker.latencies_ns), list(self._worker.skews_ns)
        counts = Counter({c.kind: selector.intakes[s].frames for s, c in self.inputs.items()})
        counts["mask"] = pipeline.fused + pipeline.single_sensor
        new, elapsed_s = counts - self._counts, (now_ns - self._counted_ns) / SECOND
        self._counts, self._counted_ns = counts, now_ns

        problems += [
            Problem(Level.WARN, f"Nothing publishes {camera.source.topic}: try `rgbt-seg doctor`.")
            for camera in self.inputs.values()
            if not camera.has_publisher
        ]
        flowing = min(new[c.kind] for c in self.inputs.values()) >= _FRAMES_WITHOUT_A_MASK
        if flowing and not new["mask"]:
            text = (
                f"Both streams flow, but no mask came of them (sync is {pipeline.settings.sync})."
            )
            problems.append(Problem(Level.ERROR, text))

        backend = pipeline.segmenter.backend
        values: dict[str, object] = {
            "model": pipeline.segmenter.card.name,
            "backend": backend.name,
            "precision": backend.precision,
            **{f"{camera.kind}_topic": camera.source.topic for camera in self.inputs.values()},
            **{f"{name}_rate_hz": f"{new[name] / elapsed_s:.1f}" for name in counts},
            "pairs": pipeline.fused,
            "single_sensor": pipeline.single_sensor,
            "skipped": pipeline.skipped,
            "unpaired": selector.pairer.unpaired,
            "dropped": self._worker.dropped,
            "clock_offset_ms": "" if offset_ns is None else f"{-offset_ns / MS:.1f}",
            **_percentiles("skew", skews_ns, (50, 99)),
            **_percentiles("latency", latencies_ns, (50, 95, 99)),
        }
        return problems, values


def _percentiles(name: str, samples_ns: list[int], ranks: tuple[int, ...]) -> dict[str, str]:
    found = [f"{x / MS:.2f}" for x in np.percentile(samples_ns, ranks)] if samples_ns else []
    return {f"{name}_p{rank}_ms": found[i] if found else "" for i, rank in enumerate(ranks)}
