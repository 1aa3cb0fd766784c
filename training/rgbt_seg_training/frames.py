"""The training frames of all of a run's datasets, prepared as the runtime would prepare them."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from tqdm import tqdm

from rgbt_seg_ros.core.background import ahead
from rgbt_seg_ros.core.errors import UserError, many_problems
from rgbt_seg_ros.datasets import Dataset, Frame, Sample, open_dataset
from rgbt_seg_ros.datasets.dataset import FaultyFrame
from rgbt_seg_ros.demo import scene
from rgbt_seg_ros.inference.preprocessor import Preprocessor
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.geometry import resize
from rgbt_seg_ros.sensors.label_counts import label_histogram

from .features import FeatureCache, feature_files
from .label_sets import LabelSets
from .labeller import Labeller
from .recipe import Recipe

T = TypeVar("T")

GENERATED = Path("generated scenes")

_HELD_OUT, _BLOCK = 40, 10
_GENERATED_SEEDS = range(1000, 1120)
"""Apart from the low seeds that the demo and the tests show."""


def fit_frame(frame: Frame, card: ModelCard, has_aux: bool = True) -> Frame:
    """What the network gets of the frame at run time, less the padding, with its labels."""
    inputs = Preprocessor(card, aligned=True)(frame.rgb, frame.aux if has_aux else None)
    box = inputs.letterbox.box
    rgb, aux = (np.ascontiguousarray(box.crop(plane)) for plane in (inputs.rgb, inputs.aux))
    return Frame(rgb, aux, resize(frame.labels, box.size, nearest=True))


def split(dataset: Dataset, train_on_validation: bool) -> tuple[list[Sample], list[Sample]]:
    """Training and held-out frames. Export needs a few of the latter whatever the recipe says."""
    train, val = map(list, dataset.training_splits())
    if not train_on_validation:
        return train, val
    # In runs, as neighbouring frames are alike.
    blocks = [val[start : start + _BLOCK] for start in range(0, len(val), _BLOCK)]
    chosen = np.linspace(0, len(blocks), _HELD_OUT // _BLOCK, endpoint=False).astype(int)
    held_out = [s for i in sorted(set(chosen)) for s in blocks[i]] if len(val) > _HELD_OUT else []
    return train + [sample for sample in val if sample not in held_out], held_out


def generated_dataset() -> Dataset:
    samples = [Sample(str(seed), partial(scene.street_scene, seed)) for seed in _GENERATED_SEEDS]
    return Dataset(GENERATED, "thermal", scene.CLASSES, (), {"train": partial(list, samples)})


@dataclass(frozen=True)
class Entry:
    dataset: Dataset
    sample: Sample
    twins: tuple[Sample, ...] = ()
    """The same frame with other renderings of the second sensor."""
    is_taught: bool = True
    """Whether a teacher may fill in its labels."""


def entries_of(dataset: Dataset, recipe: Recipe, is_first: bool) -> list[Entry]:
    """Only the first dataset validates, so only it gives up frames for that."""
    if not is_first:
        return list(_with_twins(dataset, dataset.samples("train"), "train", recipe))
    train, _ = split(dataset, recipe.train_on_validation)
    own = len(dataset.samples("train")) if "val" in dataset.splits else len(train)
    return [
        *_with_twins(dataset, train[:own], "train", recipe),
        *_with_twins(dataset, train[own:], "val", recipe),
    ]


def _with_twins(
    dataset: Dataset, samples: Sequence[Sample], name: str, recipe: Recipe
) -> Iterator[Entry]:
    folders = [f for f in recipe.augment.other_renderings if (dataset.root / name / f).is_dir()]
    others = [{s.name: s for s in open_dataset(dataset.root, f).samples(name)} for f in folders]
    for sample in samples:
        twins = tuple(other[sample.name] for other in others if sample.name in other)
        yield Entry(
            dataset, sample, twins, dataset.root.absolute().name not in recipe.teacher_skips
        )


class TrainingFrames:
    """Keeps as many as fit in `cache_mb`. Loader processes inherit those."""

    def __init__(
        self,
        entries: Sequence[Entry],
        card: ModelCard,
        sets: LabelSets,
        cache_mb: int,
        labeller: Labeller | None = None,
    ) -> None:
        self.entries, self.card, self.sets, self._labeller = entries, card, sets, labeller
        self._cache: dict[tuple[int, int], Frame] = {}
        self._room = cache_mb << 20
        self.counts = np.zeros((len(entries), len(card.classes)), np.int64)
        """Each frame's pixels of each class."""

    def read_all(self) -> None:
        """Counts the classes, has the teacher label, and refuses faulty or leaked frames."""
        datasets = list({entry.dataset.root: entry.dataset for entry in self.entries}.values())
        tested = dict(_test_frames(datasets))

        def survey(index: int) -> str | None:
            entry = self.entries[index]
            original = entry.sample.read()
            frame = self._keep(index, 0, self._prepared(entry, original))
            self.counts[index] = label_histogram(frame.labels)[: len(self.card.classes)]
            twin = tested.get(_digest(original)) if tested else None
            return twin and f"{entry.dataset.root}: {entry.sample.name} is also {twin}"

        try:
            leaks = list(filter(None, self._for_each(survey, len(self.entries), "Reading")))
        except FaultyFrame:
            for dataset in datasets:
                dataset.count_pixels([e.sample for e in self.entries if e.dataset is dataset])
            raise
        if leaks:
            raise many_problems("These training frames are in a test split too", leaks)

    def feature_files(self, backbone: str, for_teacher: bool) -> list[list[Path]]:
        """Hints need only RGB's, and none of the frames that are not taught."""
        cache = FeatureCache(backbone)

        def files(index: int) -> list[Path]:
            entry = self.entries[index]
            if not for_teacher and (entry.dataset.root == GENERATED or not entry.is_taught):
                return []
            has_aux = for_teacher and entry.dataset.has_aux
            return feature_files(cache, entry.sample.read(), self.card, has_aux)

        return self._for_each(files, len(self.entries), "Features")

    def _for_each(self, work: Callable[[int], T], total: int, doing: str) -> list[T]:
        threads = min(8, len(os.sched_getaffinity(0)))
        done = ahead(work, range(total), threads if torch.cuda.is_available() else 1)
        return list(tqdm(done, doing, total, unit="frame", mininterval=5))

    def frame(self, index: int, rendering: int = 0) -> Frame:
        """With codes for labels. Renderings from 1 on are the entry's twins."""
        if (index, rendering) in self._cache:
            return self._cache[index, rendering]
        entry = self.entries[index]
        if not rendering:
            return self._prepared(entry, entry.sample.read())
        twin = fit_frame(entry.twins[rendering - 1].read(), self.card)
        return self._keep(index, rendering, replace(self.frame(index), aux=twin.aux))

    def _prepared(self, entry: Entry, original: Frame) -> Frame:
        coded = replace(original, labels=self.sets.encode(entry.dataset, original))
        frame = fit_frame(coded, self.card, entry.dataset.has_aux)
        if self._labeller is None or not entry.is_taught:
            return frame
        labels = self._labeller.fill(
            original, entry.dataset.has_aux, frame.labels, self.sets.allowed()
        )
        return replace(frame, labels=labels)

    def _keep(self, index: int, rendering: int, frame: Frame) -> Frame:
        size = frame.aux.nbytes + (0 if rendering else frame.rgb.nbytes + frame.labels.nbytes)
        if size <= self._room and (not rendering or (index, 0) in self._cache):
            self._cache[index, rendering], self._room = frame, self._room - size
        return frame


def _test_frames(datasets: Sequence[Dataset]) -> Iterator[tuple[bytes, str]]:
    for dataset in datasets:
        for name in (name for name in dataset.splits if name.startswith("test")):
            for sample in dataset.splits[name]():
                with suppress(UserError):  # A faulty test frame does no harm to training.
                    yield _digest(sample.read()), f"{sample.name} of {dataset.root / name}"


def _digest(frame: Frame) -> bytes:
    return hashlib.blake2b(np.ascontiguousarray(frame.rgb).data).digest()
