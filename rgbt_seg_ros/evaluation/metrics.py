"""One confusion matrix over a whole split, and the scores that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import UserError
from ..core.labels import NO_LABEL
from ..datasets.dataset import BINARY_MASK_ADVICE
from ..sensors.label_counts import label_histogram


@dataclass(frozen=True)
class Scores:
    """In percent. Means are over the classes in the labels; the others' entries are None."""

    frames: int
    miou: float
    macc: float
    pixel_accuracy: float
    iou: dict[str, float | None]
    accuracy: dict[str, float | None]


class ConfusionMatrix:
    """Rows are truth and columns prediction. The last column is "no label", which is a miss."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = tuple(classes)
        self.counts = np.zeros((len(classes), len(classes) + 1), np.int64)
        self.frames = 0

    def add(self, truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Count one frame of uint8 ids, and return that frame's own counts."""
        if truth.shape != prediction.shape:
            raise UserError(
                f"The prediction is {prediction.shape[1]}x{prediction.shape[0]} "
                f"but its labels are {truth.shape[1]}x{truth.shape[0]}."
            )
        pairs = label_histogram(truth, prediction)
        count = len(self.classes)
        for side, totals in (("labels hold", pairs.sum(1)), ("prediction holds", pairs.sum(0))):
            if (stray := np.flatnonzero(totals[count:NO_LABEL])).size:
                raise UserError(f"The {side} id {count + stray[0]}, but ids end at {count - 1}.")
        counts = pairs[:count, [*range(count), NO_LABEL]]
        self.counts += counts
        self.frames += 1
        return counts

    def scores(self) -> Scores:
        hits, labelled = self.counts.diagonal(), self.counts.sum(1)
        present = labelled > 0
        if not present.any():
            raise UserError("There is no labelled pixel to score.")
        # Counts that were set directly, with no `add`, only rank one frame among others.
        if self.frames and present.sum() == 1:
            raise UserError(
                f"The labels hold one class alone, '{self.classes[present.argmax()]}', so a model "
                f"that saw nothing else would score 100. {BINARY_MASK_ADVICE}"
            )
        iou = 100 * hits / np.maximum(labelled + self.counts[:, :-1].sum(0) - hits, 1)
        accuracy = 100 * hits / np.maximum(labelled, 1)

        def by_class(values: np.ndarray) -> dict[str, float | None]:
            rows = zip(self.classes, values.tolist(), present, strict=True)
            return {name: value if seen else None for name, value, seen in rows}

        return Scores(
            frames=self.frames,
            miou=float(iou[present].mean()),
            macc=float(accuracy[present].mean()),
            pixel_accuracy=float(100 * hits.sum() / labelled.sum()),
            iou=by_class(iou),
            accuracy=by_class(accuracy),
        )
