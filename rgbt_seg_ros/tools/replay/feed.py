"""Plays a bag into the node's pipeline, with the recorder's times as the arrival times."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from threading import Event

import numpy as np

from ...bags import Record
from ...core.errors import UnusableFrame
from ...core.faults import Fault
from ...core.modalities import display_name
from ...core.units import SECOND
from ...evaluation.timeline import Timeline
from ...evaluation.timings import Timings
from ...rigs.camera_info import info_topic
from ...rigs.rig import Rig
from ...rigs.transforms import TF_STATIC
from ...sensors.geometry import size_of
from ...sensors.messages import stamp_ns_of
from ...stream.camera_pair import Views
from ...stream.pairing import Pair, Sensor
from ...stream.pipeline import Pipeline
from ...stream.snapshot import Snapshot
from .window import BagWindow

_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_TRANSFORMS = "tf2_msgs/msg/TFMessage"
_LATCHED_WITHIN_S = 2.0
_PICTURE_WIDTH, _MOST_PICTURES = 640, 4


@dataclass(frozen=True)
class Ready:
    """Decoded pictures for one mask, and the bag time at which the node would have had them."""

    views: Views
    log_time_ns: int


class Feed:
    """All that decides which frames are paired runs on one thread, so every run is the same."""

    def __init__(
        self, window: BagWindow, pipeline: Pipeline, timings: Timings, stop: Event
    ) -> None:
        self.window, self.pipeline, self._timings, self._stop = window, pipeline, timings, stop
        self.timeline = new_timeline(window)
        self.first_faults: dict[str, tuple[float, Fault]] = {}
        """What the node's diagnostics would have said, by code, with when they first did."""
        self.fault_counts: Counter[str] = Counter()
        """One for each mask, and for each half second with none."""
        self.registrations: dict[str, tuple[float, np.ndarray]] = {}
        """By verdict of the alignment check: when it first held, and a pair blended then."""
        self._masked = False
        self._infos = {
            name: topic
            for topic in window.cameras
            if _holds(window, name := info_topic(topic), _CAMERA_INFO)
        }
        self._tf = [n for n in (TF_STATIC, TF_STATIC[1:]) if _holds(window, n, _TRANSFORMS)]
        self._now_ns = self._diagnosed_ns = 0

    def snapshot(self) -> Snapshot:
        return self.pipeline.snapshot(self._now_ns)

    def items(self, kept: Collection[str] = ()) -> Generator[Ready | Record, None, None]:
        """With the records of the `kept` topics in their places."""
        window = self.window
        self._read_latched()
        topics = [*window.cameras, *self._infos, *self._tf, *kept]
        for record in window.bag.records(topics, window.start_s, window.end_s):
            if self._stop.is_set():
                return
            yield from self._wait_until(record.log_time_ns)
            if record.topic in kept:
                yield record
            if sensor := window.cameras.get(record.topic):
                yield from self._look(self._add(sensor, record))
                self._diagnose()
            else:
                self._add_geometry(record)
        yield from self._look(self.pipeline.finish())

    def _read_latched(self) -> None:
        """What a node would have had before its first image. A recorder writes it only once,
        and perhaps after that image."""
        bag, until_s = self.window.bag, self.window.start_s + _LATCHED_WITHIN_S
        for topic in self._infos:
            for record in islice(bag.records([topic], 0, until_s), 1):
                self._add_geometry(record)
        for record in bag.records(self._tf, 0, until_s):
            self._add_geometry(record)

    def _add_geometry(self, record: Record) -> None:
        sources = self.pipeline.sources
        with suppress(UnusableFrame):  # The alignment check copes with whatever is missing.
            if record.topic in self._tf:
                sources.add_transforms(record.message())
            elif topic := self._infos.get(record.topic):
                sources.add_camera_info(self.window.cameras[topic], record.message(), topic)

    def _picture_registration(self) -> None:
        registrar, pair = self.pipeline.registrar, self.pipeline.last_compared
        if not pair or len(self.registrations) >= _MOST_PICTURES:
            return
        current, misfit = registrar.current, registrar.misfit
        source = current.source.value.replace("_", " ") if current else ""
        label = misfit[0].value.replace("_", " ") if misfit else f"fused, rig: {source}"
        if label not in self.registrations:
            sizes = size_of(pair.rgb.pixels), size_of(pair.aux.pixels)
            rig = current.rig if current else Rig.same_view(*sizes)
            if (rig.rgb_size, rig.aux_size) == sizes:
                self.registrations[label] = (
                    self.timeline.reached_s,
                    pair.picture(rig, _PICTURE_WIDTH),
                )

    def _wait_until(self, log_time_ns: int) -> Iterator[Ready]:
        pipeline, polled_ns = self.pipeline, None
        while (due_ns := pipeline.deadline_ns()) not in (None, polled_ns) and due_ns < log_time_ns:
            self._now_ns, polled_ns = max(self._now_ns, due_ns), due_ns
            yield from self._look(pipeline.poll(self._now_ns))
        self._now_ns = max(self._now_ns, log_time_ns)
        self.timeline.reached_s = self.window.time_s(self._now_ns)

    def _add(self, sensor: Sensor, record: Record) -> list[Pair]:
        try:
            message = record.message()
        except UnusableFrame as error:
            self.pipeline.reject(sensor, error, self._now_ns)
            return []
        pairs = self.pipeline.add(sensor, message, self._now_ns)
        stream, ignored = self.timeline.cameras[sensor], self.pipeline.ignored(sensor)
        stream.repeats += ignored in ("repeat", "stamp")
        if not ignored:
            stream.add(self.timeline.reached_s, stamp_ns_of(message))
        return pairs

    def _look(self, pairs: list[Pair]) -> Iterator[Ready]:
        for pair in pairs:
            with self._timings.measure("Decode"):
                views = self.pipeline.look(pair)
            self._picture_registration()
            if views:
                self._masked = True
                self.fault_counts.update({fault.code for fault in views.faults})
                yield Ready(views, self._now_ns)

    def _diagnose(self) -> None:
        """Twice as often as the node, and not while the streams are still starting."""
        self._diagnosed_ns = self._diagnosed_ns or self._now_ns
        if self._now_ns - self._diagnosed_ns < SECOND // 2:
            return
        self._diagnosed_ns = self._now_ns
        faults = self.snapshot().faults
        if not self._masked:
            self.fault_counts.update({fault.code for fault in faults})
        self._masked = False
        for fault in faults:
            self.first_faults.setdefault(fault.code, (self.timeline.reached_s, fault))


def _holds(window: BagWindow, topic: str, msgtype: str) -> bool:
    found = window.bag.topics.get(topic)
    return bool(found and found.msgtype == msgtype)


def new_timeline(window: BagWindow) -> Timeline:
    names = {s: display_name(s if s == "rgb" else window.modality) for s in window.cameras.values()}
    return Timeline(window.span_s, names)
