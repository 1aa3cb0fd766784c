"""The masks of a replay: made by models now, or by a live node back then."""

import logging
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from ...bags import Record
from ...errors import UserError
from ...segmenter import Segmenter
from ...sensors.geometry import size_of
from ...sensors.messages import decode_aux, decode_labels, decode_rgb
from ...stream import Pipeline, Result, Settings, stamp_ns_of
from ..overlap import prefetch
from ..tally import Contender, Mask
from ..timings import Timings
from .feed import Feed, new_timeline
from .source import Source

_RECENT_FRAMES = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Moment:
    stamp_ns: int
    frame_id: str
    log_time_ns: int
    masks: Sequence[Mask | None]
    rgb: np.ndarray | None
    aux: np.ndarray | None
    sensors: tuple[str, ...] = ()
    """Those that made the first mask, where that is known."""
    skew_ns: int | None = None


class ModelMasks:
    """The first model runs in the node's pipeline, and the others get the same pictures."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        contenders: Sequence[Contender],
        timings: Timings,
        stop: Event,
    ) -> None:
        self._models = [(f"Segment: {c.name}", c.segmenter) for c in contenders if c.segmenter]
        self._pipeline, self._timings = Pipeline(settings, self._models[0][1]), timings
        self._feed = Feed(source, self._pipeline, timings, stop)
        self.timeline = self._feed.timeline
        self.refusals: list[str] = []
        """Why pairs could not be fused, such as a missing rig file."""

    @property
    def skipped(self) -> int:
        return self._feed.skipped

    @property
    def problems(self) -> list[str]:
        # The feed runs ahead of the model, so when it hears of a refusal differs from run to run.
        said = [p for p in self._feed.problems.values() if p[1] not in self.refusals]
        cameras = [camera for camera in self._pipeline.cameras.values() if camera.error]
        return [
            *self.refusals,
            *(f"At {time_s:.1f} s: {text}" for time_s, text in said),
            *(f"The last skipped {camera.name} message: {camera.error}" for camera in cameras),
        ]

    def items(self, kept: Collection[str] = ()) -> Iterator[Moment | Record]:
        for item in prefetch(self._feed.items(kept)):
            if isinstance(item, Record):
                yield item
                continue
            with self._timings.measure(self._models[0][0]):
                result = self._pipeline.segment(item.views)
            if (refusal := self._pipeline.refusal) and refusal not in self.refusals:
                self.refusals.append(refusal)
                log.warning("Warning: %s", refusal)
            if result:
                yield self._moment(result, item.log_time_ns)

    def _moment(self, result: Result, log_time_ns: int) -> Moment:
        first = result.segmentation
        rgb = first.picture if "rgb" in result.sensors else None
        masks: list[Mask | None] = [Mask(first.labels, first.confidence)]
        for stage, segmenter in self._models[1:]:
            with self._timings.measure(stage):
                masks.append(_rival(segmenter, rgb, result))
        aux = result.aux.pixels if result.aux else None
        header = result.stamp_ns, result.frame_id, log_time_ns
        return Moment(*header, masks, rgb, aux, result.sensors, result.skew_ns)


def _rival(segmenter: Segmenter, rgb: np.ndarray | None, result: Result) -> Mask | None:
    if not (result.fused or segmenter.card.single_sensor):
        return None
    aux, gain = (result.aux.pixels, result.aux.gain) if result.aux else (None, None)
    size = size_of(result.segmentation.labels)
    images: dict[str, Any] = {segmenter.card.modality: aux}
    other = segmenter(rgb, **images, gain=gain, size=size)
    return Mask(other.labels, other.confidence)


class RecordedMasks:
    """Runs no model. Where the bag holds the cameras too, their frames go along for the report."""

    refusals: Sequence[str] = ()

    def __init__(self, source: Source, topic: str, settings: Settings, stop: Event) -> None:
        self._source, self._topic, self._settings, self._stop = source, topic, settings, stop
        self._recent: dict[str, deque[Any]] = {
            s: deque(maxlen=_RECENT_FRAMES) for s in ("rgb", "aux")
        }
        self.timeline = new_timeline(source)
        self.skipped = 0
        self.problems: list[str] = []

    def items(self, kept: Collection[str] = ()) -> Iterator[Moment | Record]:
        source = self._source
        topics = [self._topic, *source.cameras, *kept]
        for record in source.bag.records(topics, source.start_s, source.end_s):
            if self._stop.is_set():
                return
            self.timeline.reached_s = source.time_s(record.log_time_ns)
            if record.topic in kept:
                yield record
            try:
                if record.topic == self._topic:
                    yield self._moment(record)
                elif sensor := source.cameras.get(record.topic):
                    self._recent[sensor].append(message := record.message())
                    self.timeline.cameras[sensor].add(self.timeline.reached_s, stamp_ns_of(message))
            except UserError as error:
                self.skipped += 1
                self.problems[:] = [f"Last skipped message: {error}"]

    def _moment(self, record: Record) -> Moment:
        message = record.message()
        labels, stamp_ns = decode_labels(message), stamp_ns_of(message)
        rgb = aux = None
        with suppress(UserError):  # These pictures are only to look at.
            if nearest := self._nearest("rgb", stamp_ns):
                rgb = decode_rgb(nearest, self._settings.rgb_bit_depth)
            if nearest := self._nearest("aux", stamp_ns - round(self._settings.time_offset * 1e9)):
                aux = decode_aux(nearest, self._source.modality)
        return Moment(
            stamp_ns, message.header.frame_id, record.log_time_ns, [Mask(labels)], rgb, aux
        )

    def _nearest(self, sensor: str, stamp_ns: int) -> Any:
        skews = (
            (abs(stamp_ns_of(message) - stamp_ns), message) for message in self._recent[sensor]
        )
        skew_ns, nearest = min(skews, key=lambda item: item[0], default=(0, None))
        return nearest if skew_ns <= self._settings.max_age * 1e9 else None
