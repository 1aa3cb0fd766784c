"""What a run has seen so far: scores, class shares, and the few frames worth showing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.labels import NO_LABEL, Palette, has_background
from ..core.modalities import Modality
from ..datasets.dataset import label_histogram
from ..inference.segmenter import Segmenter
from ..models.card import ModelCard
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
    pixels: np.ndarray = field(default_factory=lambda: np.zeros(256, np.int64))
    masks: int = 0
    unmasked: int = 0
    """Labelled frames that got no mask. Every labelled pixel of theirs counts as a miss."""

    def scores(self) -> Scores | None:
        return self.matrix.scores() if self.matrix.counts.any() else None


class Tally:
    """Frames are ranked by the first source's masks."""

    def __init__(
        self,
        sources: Sequence[MaskSource],
        classes: tuple[str, ...],
        palette: Palette,
        modality: Modality,
        keeps_pictures: bool = True,
    ) -> None:
        self.classes, self.palette, self.modality = classes, palette, modality
        self.models = [
            ModelScores(source, ConfusionMatrix(classes), _id_table(source.card, classes))
            for source in sources
        ]
        self.timings = Timings()
        shown = 6 if keeps_pictures else 0
        self.worst, self.least_confident, self.unmasked = (
            Shortlist[Snapshot](shown, spacing_s=1.0) for _ in range(3)
        )

    def add(self, seen: Observation) -> None:
        labels = [self._count(s, m) for s, m in zip(self.models, seen.masks, strict=True)]

        def picture() -> Snapshot:
            segmenter = self.models[0].source.segmenter
            return snapshot(
                seen.name, seen.rgb, seen.aux, seen.truth, labels, self.modality, segmenter
            )

        first = seen.masks[0]
        if first and (confidence := first.mean_confidence) is not None:
            self.least_confident.offer(confidence, seen.time_s, picture)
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


def _id_table(card: ModelCard | None, classes: tuple[str, ...]) -> np.ndarray | None:
    """From a model's ids to those being scored, by name. Its further classes become misses."""
    if card is None or card.classes == classes:
        return None
    ours, wanted = _comparable(card.classes), _comparable(classes)
    if lacking := [name for name, key in zip(classes, wanted, strict=True) if key not in ours]:
        raise UserError(
            f"The model '{card.name}' cannot be scored on these labels: it has no class "
            f"{', '.join(lacking)}. Its classes are {', '.join(card.classes)}."
        )
    table = np.full(256, NO_LABEL, np.uint8)
    table[: len(ours)] = [wanted.index(key) if key in wanted else NO_LABEL for key in ours]
    return table


def _comparable(classes: tuple[str, ...]) -> list[str]:
    keys = [name.lower().replace(" ", "_").replace("-", "_") for name in classes]
    return ["", *keys[1:]] if has_background(classes) else keys
