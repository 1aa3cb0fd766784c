"""What every dataset layout is read into."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from ..core.class_names import means_background
from ..core.errors import UserError, many_problems, unknown_name
from ..core.labels import NO_LABEL, Palette
from ..core.modalities import Modality
from ..sensors.geometry import same_aspect, size_of, size_text
from ..sensors.label_counts import label_histogram
from .boxes import Boxes
from .classes import StandsFor

Annotation = Literal["masks", "boxes", "none"]

BINARY_MASK_ADVICE = (
    f"{NO_LABEL} means 'ignore'. If the masks are 0 and 255 for two classes, say so with "
    "`palette: [black, white]` in dataset.yaml."
)


class FaultyFrame(UserError):
    """What is wrong with one frame's files, one fault a line."""


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray
    aux: np.ndarray
    """Thermal or depth, as a `Segmenter` takes it: the same view, perhaps at another resolution.

    It is NaN throughout in a dataset of RGB alone.
    """
    labels: np.ndarray
    """255 throughout for a frame with no mask."""
    boxes: Boxes | None = None


@dataclass(frozen=True)
class Sample:
    name: str
    read: Callable[[], Frame]
    """Picklable, so that loader processes can take it. Raises `UserError` for faulty files."""


@dataclass(frozen=True)
class Dataset:
    root: Path
    modality: Modality
    classes: tuple[str, ...]
    palette: Palette
    splits: Mapping[str, Callable[[], Sequence[Sample]]]
    has_aux: bool = True
    annotation: Annotation = "masks"
    stands_for: StandsFor = field(default_factory=dict)

    def samples(self, split: str) -> Sequence[Sample]:
        if split not in self.splits:
            raise unknown_name(f"split of {self.root}", split, self.splits)
        samples = self.splits[split]()
        if not samples:
            raise UserError(f"The split '{split}' of {self.root} has no frames.")
        return samples

    def training_splits(self) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """Train and validation. With no `val` split, the last tenth of `train` is held out."""
        train = self.samples("train")
        if "val" in self.splits:
            return train, self.samples("val")
        if len(train) < 2:
            raise UserError(f"{self.root} needs a `val` split, or two `train` frames to make one.")
        held_out = max(1, len(train) // 10)
        return train[:-held_out], train[-held_out:]

    @contextmanager
    def reporting_all_faults(self, samples: Sequence[Sample]) -> Iterator[None]:
        """If the block stops at a faulty frame, the error lists the other faulty frames too."""
        try:
            yield
        except FaultyFrame:
            self.count_pixels(samples)
            raise

    def count_pixels(self, samples: Sequence[Sample]) -> np.ndarray:
        """Samples x classes. Reads every file, and reports all faults together."""
        counts = np.zeros((len(samples), len(self.classes)), np.int64)
        scales: dict[int, float] = {}
        problems: dict[int, str] = {}
        marked: set[int] = set()

        def inspect(index: int) -> None:
            try:
                frame = samples[index].read()
            except UserError as error:
                problems[index] = str(error)
                return
            histogram = label_histogram(frame.labels)
            counts[index] = histogram[: len(self.classes)]
            if histogram[0] and histogram[NO_LABEL]:
                marked.add(index)
            scales[index] = frame.aux.shape[1] / frame.rgb.shape[1]

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(inspect, range(len(samples))))
        # A second camera may be coarser than the first, but not in just a few of its frames.
        usual = Counter(scales[index] for index in sorted(scales)).most_common(1)
        for index, scale in scales.items():
            if scale != usual[0][0]:
                problems[index] = (
                    f"{samples[index].name}: the {self.modality} image's size is {scale:g} times "
                    f"the RGB image's, but {usual[0][0]:g} times in the other frames."
                )
        if problems:
            lines = [line for index in sorted(problems) for line in problems[index].splitlines()]
            raise many_problems(f"{self.root} has faulty files", lines)
        if marked and means_background(self.classes[0]) and not counts[:, 1:].any():
            raise UserError(
                f"The masks of {self.root} hold only '{self.classes[0]}' and {NO_LABEL}. "
                f"{BINARY_MASK_ADVICE}"
            )
        return counts


def checked(frame: Frame, class_count: int, sources: Sequence[object]) -> Frame:
    """`frame`, if its parts fit together. `sources` name those parts in errors."""
    rgb_source, aux_source, labels_source = sources
    size = size_of(frame.rgb)

    def mismatch(source: object, image: np.ndarray) -> str:
        return f"{source} is {size_text(size_of(image))} but {rgb_source} is {size_text(size)}."

    problems = []
    if not same_aspect(size_of(frame.aux), size):
        problems.append(mismatch(aux_source, frame.aux))
    if size_of(frame.labels) != size:
        problems.append(mismatch(labels_source, frame.labels))
    if (stray := np.flatnonzero(label_histogram(frame.labels)[class_count:NO_LABEL])).size:
        problems.append(
            f"{labels_source} holds label {class_count + stray[-1]}, but classes end at "
            f"{class_count - 1}, and {NO_LABEL} marks pixels to ignore."
        )
    if problems:
        raise FaultyFrame("\n".join(problems))
    return frame
