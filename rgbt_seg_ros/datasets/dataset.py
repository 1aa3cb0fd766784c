"""What every dataset layout is read into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UserError, many_problems, unknown_name
from ..models.card import NO_LABEL, Modality, Palette


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray
    aux: np.ndarray
    """Thermal or depth, as a `Segmenter` takes it."""
    labels: np.ndarray


@dataclass(frozen=True)
class Sample:
    name: str
    read: Callable[[], Frame]
    """Picklable, so that loader processes can take it."""


@dataclass(frozen=True)
class Dataset:
    root: Path
    modality: Modality
    classes: tuple[str, ...]
    palette: Palette
    splits: Mapping[str, Callable[[], Sequence[Sample]]]

    def samples(self, split: str) -> Sequence[Sample]:
        if split not in self.splits:
            raise unknown_name(f"split of {self.root}", split, self.splits)
        return self.splits[split]()

    def training_splits(self) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """Train and validation. With no `val` split, the last tenth of `train` is held out."""
        train = self.samples("train")
        if "val" in self.splits:
            return train, self.samples("val")
        held_out = max(1, len(train) // 10)
        return train[:-held_out], train[-held_out:]

    def count_pixels(self, samples: Sequence[Sample]) -> np.ndarray:
        """Samples x classes. Reads every file, and reports all faults together."""
        counts, problems = np.zeros((len(samples), len(self.classes)), np.int64), []
        for row, sample in zip(counts, samples, strict=True):
            try:
                histogram = np.bincount(sample.read().labels.ravel(), minlength=256)
            except UserError as error:
                problems.append(str(error))
                continue
            row[:] = histogram[: len(row)]
            if histogram[len(row) : NO_LABEL].any():
                problems.append(f"{sample.name} has labels past {len(row) - 1}.")
        if problems:
            raise many_problems(f"{self.root} has faulty files", problems)
        return counts
