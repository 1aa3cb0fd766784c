"""Plays a bag into the node's pipeline, with the recorder's times as the arrival times."""

import re
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from threading import Event

from ...bags import Record
from ...errors import UserError
from ...pairing import SECOND, Pair, Sensor
from ...stream import Pipeline, Views, stamp_ns_of
from ..timings import Timings
from .source import Source
from .timeline import Timeline

_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Ready:
    """Decoded pictures for one mask, and the bag time at which the node would have had them."""

    views: Views
    log_time_ns: int


class Feed:
    """All that decides which frames are paired runs on one thread, so every run is the same."""

    def __init__(self, source: Source, pipeline: Pipeline, timings: Timings, stop: Event) -> None:
        self.source, self.pipeline, self._timings, self._stop = source, pipeline, timings, stop
        self.timeline = new_timeline(source)
        self.problems: dict[str, tuple[float, str]] = {}
        """What the node's diagnostics would have said, each once, with when they first did."""
        self._damaged = 0
        self._now_ns = self._diagnosed_ns = 0

    @property
    def skipped(self) -> int:
        return self.pipeline.skipped + self._damaged

    def items(self, kept: Collection[str] = ()) -> Generator[Ready | Record, None, None]:
        """With the records of the `kept` topics in their places."""
        source, selector = self.source, self.pipeline.selector
        for record in source.bag.records([*source.cameras, *kept], source.start_s, source.end_s):
            if self._stop.is_set():
                return
            yield from self._wait_until(record.log_time_ns)
            if record.topic in kept:
                yield record
            if sensor := source.cameras.get(record.topic):
                yield from self._look(self._add(sensor, record))
                self._diagnose()
        yield from self._look(selector.finish())

    def _wait_until(self, log_time_ns: int) -> Iterator[Ready]:
        selector, polled_ns = self.pipeline.selector, None
        while (due_ns := selector.deadline_ns()) not in (None, polled_ns) and due_ns < log_time_ns:
            self._now_ns, polled_ns = max(self._now_ns, due_ns), due_ns
            yield from self._look(selector.poll(self._now_ns))
        self._now_ns = max(self._now_ns, log_time_ns)
        self.timeline.reached_s = self.source.time_s(self._now_ns)

    def _add(self, sensor: Sensor, record: Record) -> list[Pair]:
        try:
            message = record.message()
        except UserError:
            self._damaged += 1
            self.pipeline.selector.reject(sensor, self._now_ns)
            return []
        pairs = self.pipeline.add(sensor, message, self._now_ns)
        stream, ignored = (
            self.timeline.cameras[sensor],
            self.pipeline.selector.intakes[sensor].ignored,
        )
        stream.repeats += ignored in ("repeat", "stamp")
        if not ignored:
            stream.add(self.timeline.reached_s, stamp_ns_of(message))
        return pairs

    def _look(self, pairs: list[Pair]) -> Iterator[Ready]:
        for pair in pairs:
            with self._timings.measure("Decode"):
                views = self.pipeline.look(pair)
            if views:
                yield Ready(views, self._now_ns)

    def _diagnose(self) -> None:
        """Twice as often as the node, and not while the streams are still starting."""
        self._diagnosed_ns = self._diagnosed_ns or self._now_ns
        if self._now_ns - self._diagnosed_ns < SECOND // 2:
            return
        self._diagnosed_ns = self._now_ns
        for problem in self.pipeline.problems(self._now_ns):
            if len(self.problems) < _MOST_PROBLEMS:
                kind = re.sub(r"[\d.+-]+", "", problem.text)
                self.problems.setdefault(kind, (self.timeline.reached_s, problem.text))


def new_timeline(source: Source) -> Timeline:
    names = {s: "RGB" if s == "rgb" else source.modality for s in source.cameras.values()}
    return Timeline(source.span_s, names)
