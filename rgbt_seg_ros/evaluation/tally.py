"""What a run has seen so far: scores, class shares, and the few frames worth showing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.labels import NO_LABEL, Palette, default_palette, has_background
from ..core.modalities import Modality
from ..datasets.boxes import Boxes
from ..datasets.classes import StandsFor, class_sets, merged
from ..inference.segmenter import Segmenter
from ..models.card import ModelCard
from ..sensors.label_counts import label_histogram
from .detection import BoxScores
from .metrics import ConfusionMatrix, Scores
from .shortlist import Shortlist, Snapshot, snapshot
from .timings import Timings


@dataclass(frozen=True, eq=False)
class Mask:
    labels: np.ndarray
    confidence: np.ndarray | None = None

    @cached_property
    def mean_confidence(self) -> float | None:
        """In percent, over the pixels that a sensor saw."""
        if self.confidence is None or not (seen := cv2.countNonZero(self.confidence)):
            return None
        return cv2.sumElems(self.confidence)[0] / seen / 2.55


@dataclass(frozen=True, eq=False)
class Observation:
    """One frame, with whatever there is of it."""

    name: str
    masks: Sequence[Mask | None]
    """One for each source."""
    rgb: np.ndarray | None = None
    aux: np.ndarray | None = None
    truth: np.ndarray | None = None
    time_s: float | None = None
    boxes: Boxes | None = None
    draw_aux: Callable[[], np.ndarray | None] | None = None
    """In place of `aux`, where that would take time to make."""


@dataclass(frozen=True)
class MaskSource:
    """A source of masks: a model, a folder of predictions or a recorded topic."""

    name: str
    card: ModelCard | None = None
    """Says what its ids mean. Without one, they are taken to be the labels' own."""
    segmenter: Segmenter | None = None


@dataclass
class ModelScores:
    """How one source is doing."""

    source: MaskSource
    matrix: ConfusionMatrix
    id_table: np.ndarray | None
    boxes: BoxScores
    pixels: np.ndarray = field(default_factory=lambda: np.zeros(256, np.int64))
    masks: int = 0
    unmasked: int = 0
    """Labelled frames that got no mask. Every labelled pixel of theirs counts as a miss."""

    def scores(self) -> Scores | None:
        """None unless the labels hold two classes or more."""
        return self.matrix.scores() if self.matrix.counts.any(1).sum() > 1 else None


class Tally:
    """Frames are ranked by the first source's masks."""

    def __init__(
        self,
        sources: Sequence[MaskSource],
        classes: tuple[str, ...],
        palette: Palette,
        modality: Modality,
        keeps_pictures: bool = True,
        stands_for: StandsFor | None = None,
    ) -> None:
        tables = [id_tables(source.card, classes, stands_for or {}) for source in sources]
        (self.classes, self._truth_table, _), self.modality = tables[0], modality
        if any(names != self.classes for names, _, _ in tables):
            raise UserError("These models tell different classes apart. Score them one by one.")
        self.palette = palette if self.classes == classes else default_palette(self.classes)
        self.models = [
            ModelScores(source, ConfusionMatrix(self.classes), table, BoxScores(self.classes))
            for source, (_, _, table) in zip(sources, tables, strict=True)
        ]
        self.timings = Timings()
        shown = 6 if keeps_pictures else 0
        self.worst, self.least_confident, self.unmasked = (
            Shortlist[Snapshot](shown, spacing_s=1.0) for _ in range(3)
        )

    def add(self, seen: Observation) -> None:
        if seen.truth is not None and self._truth_table is not None:
            seen = replace(seen, truth=cv2.LUT(seen.truth, self._truth_table))
        labels = [self._count(s, m) for s, m in zip(self.models, seen.masks, strict=True)]

        def picture() -> Snapshot:
            segmenter = self.models[0].source.segmenter
            aux = seen.draw_aux() if seen.draw_aux else seen.aux
            return snapshot(seen.name, seen.rgb, aux, seen.truth, labels, self.modality, segmenter)

        first = seen.masks[0]
        if first and (confidence := first.mean_confidence) is not None:
            self.least_confident.offer(confidence, seen.time_s, picture)
        for model, mask in zip(self.models, labels, strict=True):
            if seen.boxes and mask is not None:
                model.boxes.add(seen.boxes, mask)
        if seen.truth is None:
            return
        try:
            counts = [
                self._score(s, seen.truth, m) for s, m in zip(self.models, labels, strict=True)
            ]
        except UserError as error:
            raise UserError(f"Cannot score {seen.name}. {error}") from error
        if first is None:
            self.unmasked.offer(self.models[0].unmasked, None, picture)
        elif counts[0].any():
            alone = ConfusionMatrix(self.classes)
            alone.counts = counts[0]
            self.worst.offer(alone.scores().miou, seen.time_s, picture)

    def _count(self, scored: ModelScores, mask: Mask | None) -> np.ndarray | None:
        if mask is None:
            return None
        table = scored.id_table
        labels = mask.labels if table is None else cv2.LUT(mask.labels, table)
        scored.pixels += label_histogram(labels)
        scored.masks += 1
        return labels

    def _score(
        self, scored: ModelScores, truth: np.ndarray, labels: np.ndarray | None
    ) -> np.ndarray:
        scored.unmasked += labels is None
        return scored.matrix.add(truth, np.full_like(truth, NO_LABEL) if labels is None else labels)


def id_tables(
    card: ModelCard | None, classes: tuple[str, ...], stands_for: StandsFor
) -> tuple[tuple[str, ...], np.ndarray | None, np.ndarray | None]:
    """The classes that are scored, and tables to their ids from the labels' and from the model's.

    The model's further classes count as the labels' background, or as misses if there is none.
    """
    if card is None or (card.classes == classes and not stands_for):
        return classes, None, None
    sets = class_sets(classes, stands_for, card.classes)
    if not any(sets[has_background(classes) :]):
        raise UserError(
            f"The model '{card.name}' cannot be scored on these labels: it has no class "
            f"{', '.join(classes[has_background(classes) :])}. "
            f"Its classes are {', '.join(card.classes)}."
        )
    groups = merged(sets)
    from_truth, from_model = np.arange(256, dtype=np.uint8), np.full(256, NO_LABEL, np.uint8)
    for index, group in enumerate(groups):
        from_truth[group] = index
        from_model[[label for member in group for label in sets[member]]] = index
    return tuple("+".join(classes[i] for i in group) for group in groups), from_truth, from_model
