"""One replay: takes the masks, scores them against the truth, and writes them out."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from threading import Event
from typing import Any

import numpy as np

from ...bags import Record
from ...core.background import ahead
from ...core.errors import UserError
from ...core.units import MS
from ...evaluation.summary import summarise
from ...evaluation.tally import Observation, Tally
from .frames import ModelMasks, RecordedMasks, ReplayFrame
from .outputs import ReplayOutputs
from .truth import Label, Truth
from .window import BagWindow
from .writer import ReplayWriter

_BETWEEN_PERIODS, _LONGEST_BETWEEN_MS = 0.75, 150


class Replay:
    def __init__(
        self,
        window: BagWindow,
        masks: ModelMasks | RecordedMasks,
        outputs: ReplayOutputs,
        tally: Tally,
        truth: Truth | None,
        stop: Event,
    ) -> None:
        """Setting `stop` ends the run early, with every output whole."""
        self.window, self.masks, self.tally, self.truth = window, masks, tally, truth
        self.outputs, self.timeline = outputs, masks.timeline
        self.pairs = self.single_sensor = self.between_masks = 0
        self.failure: str | None = None
        """Why the outputs could not be written to the end."""
        self._stop = stop
        self._stamps_ns = array("q")
        self._label_error = ""
        self._uncopied: Counter[str] = Counter()

    def run(self, writer: ReplayWriter, copied: Collection[str] = ()) -> Iterator[float]:
        """Yields the share of the window that is done."""
        start_s, end_s = self.timeline.span_s
        try:
            for _ in ahead(lambda item: self._take(item, writer), self.masks.items(copied), 1):
                yield (self.timeline.reached_s - start_s) / max(end_s - start_s, 1e-9)
        finally:
            try:
                writer.close()
            except OSError as error:
                self._fail(error)
        if not self.cut_short:
            self.timeline.reached_s = end_s
        if self.truth:
            self._settle(self.truth)

    @property
    def cut_short(self) -> str | None:
        """Why the result is partial."""
        return self.failure or ("It was interrupted" if self._stop.is_set() else None)

    def summary(self) -> dict[str, Any]:
        counts = {"masks": self.timeline.masks.frames, "skipped": self.masks.skipped}
        if isinstance(self.masks, ModelMasks):
            counts = {"pairs": self.pairs, "single_sensor": self.single_sensor, **counts}
        if self.truth:
            counts["labelled_between_masks"] = self.between_masks
            counts["labels_unusable"] = self.truth.unusable
        faults = self.masks.fault_counts if isinstance(self.masks, ModelMasks) else {}
        notes = {
            "rig": self.masks.rig,
            "faults": dict(sorted({**faults, **self.outputs.fault_counts}.items())),
            "complete": not self.cut_short,
            "warnings": self.warnings(),
        }
        return counts | summarise(self.tally) | notes

    def warnings(self) -> list[str]:
        found = [*self.window.bag.warnings, *self._truth_warnings(), *self.masks.problems]
        found += self.outputs.problems.values()
        found += [f"Damaged messages on {t}, not copied: {n}." for t, n in self._uncopied.items()]
        if self.cut_short:
            reached_s = self.timeline.masks.last_s
            found.insert(0, f"This result is partial. {self.cut_short} at {reached_s:.1f} s.")
        return found

    def _take(self, item: ReplayFrame | Record, writer: ReplayWriter) -> None:
        if self.failure:
            return
        try:
            if isinstance(item, ReplayFrame):
                with self.tally.timings.measure("Write"):
                    writer.write(item)
                with self.tally.timings.measure("Score"):
                    self._count(item)
            else:
                self._copy(item, writer)
            writer.check_room()
        except OSError as error:
            self._fail(error)

    def _copy(self, record: Record, writer: ReplayWriter) -> None:
        try:
            writer.copy(record)
        except UserError:
            self._uncopied[record.topic] += 1

    def _fail(self, error: OSError) -> None:
        self.failure = self.failure or error.strerror or str(error)
        self._stop.set()

    def _count(self, frame: ReplayFrame) -> None:
        time_s = self.window.time_s(frame.log_time_ns)
        alone = frame.sensors[0] if len(frame.sensors) == 1 else None
        self.pairs += len(frame.sensors) == 2
        self.single_sensor += alone is not None
        self.timeline.add_mask(time_s, frame.stamp_ns, alone, frame.skew_ns)
        if (first := frame.masks[0]) and first.mean_confidence is not None:
            self.timeline.confidence.add(time_s, first.mean_confidence)
        truth = None
        if self.truth:
            self._stamps_ns.append(frame.stamp_ns)
            truth = self._read(self.truth.take(frame.stamp_ns))
        name = f"{time_s:.2f} s, stamp {frame.stamp_ns}"
        self._tally(
            Observation(name, frame.masks, frame.rgb, None, truth, time_s, draw_aux=frame.aux)
        )

    def _read(self, label: Label | None) -> np.ndarray | None:
        try:
            return label.read() if label else None
        except UserError as error:
            self._reject_label(error)
            return None

    def _tally(self, seen: Observation) -> None:
        try:
            self.tally.add(seen)
        except UserError as error:  # One faulty label must not cost hours of replay.
            self._reject_label(error)

    def _reject_label(self, error: UserError) -> None:
        assert self.truth
        self.truth.unusable += 1
        self._label_error = str(error)

    def _settle(self, truth: Truth) -> None:
        """Labels that no mask took are misses, unless they fall between two masks in a row.

        That is by design: with a slower second camera, most RGB frames get no mask.
        """
        stamps_ns = np.sort(np.array(self._stamps_ns, np.int64))
        streams = self.timeline.cameras.values() or [self.timeline.masks]
        period_ms = max(stream.periods.quantile_ms(0.5) or 0 for stream in streams)
        near_ns = min(_BETWEEN_PERIODS * period_ms, _LONGEST_BETWEEN_MS) * MS
        first_ns, last_ns = self._stamps_covered()
        for label in truth.left_over():
            if not first_ns <= label.stamp_ns <= last_ns:
                continue
            place = int(stamps_ns.searchsorted(min(label.stamp_ns, 1 << 62)))
            neighbours = stamps_ns[max(place - 1, 0) : place + 1].tolist()
            if any(abs(stamp_ns - label.stamp_ns) <= near_ns for stamp_ns in neighbours):
                self.between_masks += 1
            elif (labels := self._read(label)) is not None:
                absent = [None] * len(self.tally.models)
                self._tally(Observation(f"stamp {label.stamp_ns}", absent, truth=labels))

    def _stamps_covered(self) -> tuple[float, float]:
        """The labels that this run answers for: all, unless a window or an early stop cut it."""
        masks, rgb = self.timeline.masks, self.timeline.cameras.get("rgb")
        streams = [masks] if self.cut_short or rgb is None else [masks, rgb]
        seen = [stamp_ns for stream in streams for stamp_ns in stream.stamps_ns or ()]
        ends_early = self.cut_short or self.window.end_s is not None
        return (
            min(seen, default=np.inf) if self.window.start_s else -np.inf,
            max(seen, default=-np.inf) if ends_early else np.inf,
        )

    def _truth_warnings(self) -> Iterator[str]:
        truth, seen = self.truth, self.timeline.masks.stamps_ns
        if not truth:
            return
        if truth.labels and seen and not any(label.taken for label in truth.labels):
            yield (
                f"No label has a mask's stamp. The labels' run from {truth.labels[0].stamp_ns} to "
                f"{truth.labels[-1].stamp_ns} ns, and the masks' from {seen[0]} to {seen[1]}."
            )
        if unmasked := self.tally.models[0].unmasked:
            yield f"Labelled frames that got no mask, and count as wholly missed: {unmasked}."
        if self.between_masks:
            yield (
                "Labelled frames that got no mask because they fall between two masks, as when the "
                f"second camera is slower, and are not scored: {self.between_masks}."
            )
        if (scored := self.tally.models[0]).matrix.counts.any() and not scored.scores():
            yield f"There is no score: the labels of {truth.name} hold only one class."
        if truth.unusable:
            yield f"Unusable labels, not scored: {truth.unusable}. {self._label_error}"
