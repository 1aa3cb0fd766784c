"""The masks of a replay: made by models now, or by a live node back then."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from ...bags import Record
from ...core.background import prefetch
from ...core.errors import UserError
from ...core.faults import Code
from ...core.modalities import display_name
from ...core.units import SECOND
from ...evaluation.tally import Mask, MaskSource
from ...evaluation.timings import Timings
from ...inference.segmenter import Segmenter
from ...sensors.geometry import within
from ...sensors.messages import decode_aux, decode_labels, stamp_ns_of
from ...stream.decoder import RgbReader
from ...stream.pairing import Pairer, Sensor
from ...stream.pipeline import Pipeline, Result
from ...stream.settings import Settings
from .feed import Feed, new_timeline
from .window import BagWindow

_AUX_SHOWN_SIDE = 320


@dataclass(frozen=True, eq=False)
class ReplayFrame:
    stamp_ns: int
    frame_id: str
    log_time_ns: int
    masks: Sequence[Mask | None]
    rgb: np.ndarray | None
    aux: Callable[[], np.ndarray | None]
    """Made only if the frame is shown. Where a model ran, it is registered and small."""
    sensors: tuple[str, ...] = ()
    """Those that made the first mask, where that is known."""
    skew_ns: int | None = None
    result: Result | None = None
    """The first model's, unless the mask was recorded."""


class ModelMasks:
    """The first model runs in the node's pipeline, and the others get the same pictures."""

    def __init__(
        self,
        window: BagWindow,
        settings: Settings,
        models: Sequence[MaskSource],
        timings: Timings,
        stop: Event,
    ) -> None:
        self._models = [(f"Segment: {c.name}", c.segmenter) for c in models if c.segmenter]
        self._pipeline, self._timings = Pipeline(settings, self._models[0][1]), timings
        self._feed = Feed(window, self._pipeline, timings, stop)
        self.timeline, self.registrations = self._feed.timeline, self._feed.registrations

    @property
    def rig(self) -> str | None:
        """Where the rig in use at the end came from."""
        source = self._feed.snapshot().rig
        return source.value if source else None

    @property
    def found_rig(self) -> str | None:
        """The text of a rig file, if the images gave one."""
        found = self._pipeline.registrar.found
        return found.text() if found else None

    @property
    def skipped(self) -> int:
        return self._feed.snapshot().skipped

    @property
    def fault_counts(self) -> dict[str, int]:
        return dict(sorted(self._feed.fault_counts.items()))

    @property
    def refusal(self) -> str | None:
        """Why the images cannot be fused, such as a missing rig file."""
        faults = (*self._feed.snapshot().faults, *(f for _, f in self._feed.first_faults.values()))
        return next((fault.text for fault in faults if fault.kind is Code.UNREGISTERED), None)

    @property
    def problems(self) -> list[str]:
        refusal = None if self.rig else self.refusal
        said = [
            e
            for e in self._feed.first_faults.values()
            if self.rig or e[1].kind is not Code.UNREGISTERED
        ]
        sensors = [s for s in self._feed.snapshot().sensors.values() if s.decode_error]
        return [
            *filter(None, [refusal]),
            *(f"At {time_s:.1f} s: {fault.text}" for time_s, fault in said),
            *(
                f"The last skipped {display_name(s.kind)} message: {s.decode_error}"
                for s in sensors
            ),
        ]

    def items(self, kept: Collection[str] = ()) -> Iterator[ReplayFrame | Record]:
        for item in prefetch(self._feed.items(kept)):
            if isinstance(item, Record):
                yield item
                continue
            with self._timings.measure(self._models[0][0]):
                result = self._pipeline.segment(item.views)
            yield self._frame(result, item.log_time_ns)

    def _frame(self, result: Result, log_time_ns: int) -> ReplayFrame:
        first = result.segmentation
        rgb = first.picture if "rgb" in result.sensors else None
        masks: list[Mask | None] = [Mask(first.labels, first.confidence)]
        for stage, segmenter in self._models[1:]:
            with self._timings.measure(stage):
                masks.append(self._rival(segmenter, result))
        aux = partial(result.registered, within(result.views.size, _AUX_SHOWN_SIDE))
        header = result.stamp_ns, result.frame_id, log_time_ns
        return ReplayFrame(*header, masks, rgb, aux, result.sensors, result.skew_ns, result)

    def _rival(self, segmenter: Segmenter, result: Result) -> Mask | None:
        if not (result.fused or segmenter.card.single_sensor):
            return None
        other = self._pipeline.run(segmenter, result.views)
        return Mask(other.labels, other.confidence)


class RecordedMasks:
    """Runs no model. Where the bag holds the cameras too, their frames go along for the report."""

    refusal = rig = found_rig = None

    def __init__(self, window: BagWindow, topic: str, settings: Settings, stop: Event) -> None:
        self._window, self._topic, self._settings, self._stop = window, topic, settings, stop
        self._read_rgb = RgbReader(settings.rgb_bit_depth)
        self._pairer = Pairer(round(settings.max_age * SECOND))
        self.timeline = new_timeline(window)
        self.skipped = 0
        self.registrations: dict[str, tuple[float, np.ndarray]] = {}
        self.problems: list[str] = []

    def items(self, kept: Collection[str] = ()) -> Iterator[ReplayFrame | Record]:
        window = self._window
        topics = [self._topic, *window.cameras, *kept]
        for record in window.bag.records(topics, window.start_s, window.end_s):
            if self._stop.is_set():
                return
            self.timeline.reached_s = window.time_s(record.log_time_ns)
            if record.topic in kept:
                yield record
            try:
                if record.topic == self._topic:
                    yield self._frame(record)
                elif sensor := window.cameras.get(record.topic):
                    stamp_ns = stamp_ns_of(message := record.message())
                    self._pairer.add(sensor, stamp_ns, record.log_time_ns, message)
                    self.timeline.cameras[sensor].add(self.timeline.reached_s, stamp_ns)
            except UserError as error:
                self.skipped += 1
                self.problems[:] = [f"Last skipped message: {error}"]

    def _frame(self, record: Record) -> ReplayFrame:
        message = record.message()
        labels, stamp_ns = decode_labels(message), stamp_ns_of(message)
        rgb = aux = None
        with suppress(UserError):  # These pictures are only to look at.
            if nearest := self._nearest("rgb", stamp_ns):
                rgb = self._read_rgb(nearest)
            if nearest := self._nearest("aux", stamp_ns - round(self._settings.time_offset * 1e9)):
                aux = decode_aux(nearest, self._window.modality)
        return ReplayFrame(
            stamp_ns, message.header.frame_id, record.log_time_ns, [Mask(labels)], rgb, lambda: aux
        )

    def _nearest(self, sensor: Sensor, stamp_ns: int) -> Any:
        frame = self._pairer.tracks[sensor].nearest(stamp_ns)
        near = frame and abs(frame.stamp_ns - stamp_ns) <= self._pairer.max_age_ns
        return frame.message if frame and near else None
