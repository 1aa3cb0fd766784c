"""What runs for one pair while the node is active, and what it reports of itself."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rclpy.node import Node

from ..core.errors import UserError
from ..core.faults import Code, Fault, Level
from ..core.units import MS, SECOND
from ..inference.segmenter import Segmenter
from ..rigs.rig import Rig
from ..stream.camera_pair import Needs
from ..stream.outputs import Outputs
from ..stream.pairing import Sensor
from ..stream.pipeline import Pipeline, Result
from ..stream.selector import Matcher
from ..stream.settings import Settings
from ..stream.snapshot import Snapshot
from .filters import FilterMatcher
from .geometry_inputs import GeometryInputs
from .inputs import Input, Receiver, pair_name
from .publishers import Publishers
from .transport import transport_fault
from .worker import Worker

_FRAMES_WITHOUT_A_MASK = 5
_START_NS = 4 * SECOND
_NOTABLE_LOSS = 0.25


@dataclass(frozen=True)
class Setup:
    """A pair's settings, with all that they name loaded and checked."""

    settings: Settings
    segmenter: Segmenter
    outputs: Outputs
    matcher: Matcher | None
    rig: Rig | None

    def subscriptions(self, pair: str) -> dict[Sensor, tuple[str, str, str]]:
        """Each camera's kind, topic and transport."""
        settings, aux = self.settings, self.segmenter.card.modality
        return {
            "rgb": ("rgb", settings.topic("rgb", pair), settings.rgb_transport),
            "aux": (aux, settings.topic(aux, pair), settings.aux_transport),
        }


def new_matcher(settings: Settings) -> Matcher | None:
    return None if settings.sync == "nearest" else FilterMatcher(settings)


class Session:
    def __init__(self, node: Node, pair: str, setup: Setup, publishers: Publishers) -> None:
        self._pair, self._setup, self._publishers = pair, setup, publishers
        self.inputs = {
            sensor: Input(node, kind, setup.settings, topic)
            for sensor, (kind, topic, _) in setup.subscriptions(pair).items()
        }
        name = pair_name(self.inputs.values())
        try:
            self._pipeline = Pipeline(setup.settings, setup.segmenter, setup.matcher, name)
        except UserError:
            for camera in self.inputs.values():
                camera.close()
            raise
        self._worker = Worker(self._pipeline, self._publish)
        geometry = GeometryInputs(node, self.inputs, self._pipeline.sources)
        self._receiver = Receiver(node, self.inputs, geometry, self._worker.add)
        self._counts: Counter[str] = Counter()
        self._started_ns = self._counted_ns = time.monotonic_ns()

    def check_fits(self, setup: Setup) -> None:
        """Raises `UserError` if a new roi or rig does not suit the images that have come."""
        if setup.subscriptions(self._pair) == self._setup.subscriptions(self._pair):
            old, new = self._setup.settings, setup.settings
            needs = Needs.of(setup.segmenter)
            needs = needs if new.roi != old.roi else Needs(needs.modality)
            self._pipeline.check_fits(needs, None if setup.rig is self._setup.rig else setup.rig)

    def change(self, setup: Setup) -> bool:
        """Between two frames, losing none. False for other cameras, which need a new session."""
        if setup.subscriptions(self._pair) != self._setup.subscriptions(self._pair):
            return False
        with self._worker.between_frames():
            old, aligned = self._setup, setup.settings.aligned
            self._pipeline.change(setup.settings, Needs.of(setup.segmenter), setup.matcher)
            if setup.rig is not old.rig or aligned != old.settings.aligned:
                self._pipeline.sources.give(setup.rig, aligned)
            self._setup, self._pipeline.segmenter = setup, setup.segmenter
        return True

    def check(self) -> None:
        """Call about once a second. Raises if a thread has died or hangs."""
        self._receiver.check()
        self._worker.check()

    def close(self) -> None:
        self._receiver.close()
        self._worker.stop()

    def is_starting(self) -> bool:
        """Whether a camera that has sent nothing may just not have been discovered yet."""
        now_ns = time.monotonic_ns()
        heard = all(sensor.messages for sensor in self._pipeline.snapshot(now_ns).sensors.values())
        return not heard and now_ns - self._started_ns < _START_NS

    def report(self) -> tuple[list[Fault], dict[str, object]]:
        """The faults, and the figures of `/diagnostics`. Rates are since the last report."""
        pipeline, now_ns = self._pipeline, time.monotonic_ns()
        seen, (latencies_ns, skews_ns) = pipeline.snapshot(now_ns), self._worker.recent_ns()
        counts = Counter({sensor.kind: sensor.frames for sensor in seen.sensors.values()})
        counts["mask"] = seen.totals["fused"] + seen.totals["single_sensor"]
        new, elapsed_s = counts - self._counts, (now_ns - self._counted_ns) / SECOND
        self._counts, self._counted_ns = counts, now_ns
        faults = [*seen.faults, *self._topic_faults(seen, new), *self._setup.outputs.faults]
        if self._receiver.was_paused(now_ns):
            text = "The node itself did not run for a while: it was paused, or starved of CPU time."
            faults = [Fault(Code.NODE_PAUSED, Level.WARN, text)]

        backend = pipeline.segmenter.backend
        values: dict[str, object] = {
            "model": pipeline.segmenter.card.name,
            "backend": backend.name,
            "precision": backend.precision,
            **{f"{camera.kind}_topic": camera.source.topic for camera in self.inputs.values()},
            **{f"{name}_rate_hz": f"{new[name] / elapsed_s:.1f}" for name in counts},
            "pairs": seen.totals["fused"],
            "single_sensor": seen.totals["single_sensor"],
            **{f"{sensor.kind}_state": sensor.state.value for sensor in seen.sensors.values()},
            "rig": seen.rig.value if seen.rig else "",
            "time_correction_ms": f"{seen.correction_ns / MS:.0f}",
            "skipped": seen.skipped,
            "unpaired": seen.unpaired,
            "dropped": seen.totals["dropped"],
            "clock_offset_ms": "" if seen.offset_ns is None else f"{-seen.offset_ns / MS:.1f}",
            **_percentiles("skew", skews_ns, (50, 99)),
            **_percentiles("latency", latencies_ns, (50, 95, 99)),
        }
        return faults, values

    def _publish(self, result: Result) -> None:
        self._publishers.publish(self._setup.outputs, result)

    def _topic_faults(self, seen: Snapshot, new: Counter[str]) -> Iterator[Fault]:
        # The first report may come so soon that a sound camera has sent only one frame.
        is_early = time.monotonic_ns() - self._started_ns < SECOND
        for sensor, camera in self.inputs.items():
            topic, flowing = camera.source.topic, is_early or new[camera.kind] > 1
            if not camera.has_publisher:
                text = f"Nothing publishes {topic}: try `rgbt-seg doctor`."
                yield Fault(Code.NO_PUBLISHER, Level.WARN, text, camera.kind)
            elif fault := transport_fault(seen.sensors[sensor], topic, _NOTABLE_LOSS, flowing):
                yield fault
        both_flow = min(new[c.kind] for c in self.inputs.values()) >= _FRAMES_WITHOUT_A_MASK
        if both_flow and not new["mask"] and not any(f.kind is Code.NO_MASKS for f in seen.faults):
            sync = self._pipeline.settings.sync
            text = f"Both streams flow, but no mask came of them (sync is {sync})."
            yield Fault(Code.NO_MASKS, Level.ERROR, text)


def _percentiles(name: str, samples_ns: list[int], ranks: tuple[int, ...]) -> dict[str, str]:
    found = [f"{x / MS:.2f}" for x in np.percentile(samples_ns, ranks)] if samples_ns else []
    return {f"{name}_p{rank}_ms": found[i] if found else "" for i, rank in enumerate(ranks)}
