"""Training crops. Crop number N depends only on N and the seed, so a run resumes exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from math import ceil
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator, default_rng

from rgbt_seg_ros.core.class_names import person_among
from rgbt_seg_ros.core.errors import unknown_name
from rgbt_seg_ros.core.labels import NO_LABEL, has_background
from rgbt_seg_ros.sensors.geometry import resize
from rgbt_seg_ros.sensors.normalise import NO_DATA

from . import augment, cameras, crowds
from .augment import Crop
from .features import STRIDE, stacked
from .frames import GENERATED, TrainingFrames
from .recipe import Recipe

_RARE_SHARE = 0.05
"""Of a dataset's pixels. Commoner classes need no crops of their own."""
_MOST_FIGURES = 1200


@dataclass(frozen=True)
class StepBatches:
    """One process's share of each step's crop numbers, without end."""

    first_step: int
    batch_size: int
    rank: int
    processes: int

    def __iter__(self) -> Iterator[list[int]]:
        for start in count(self.first_step * self.batch_size, self.batch_size):
            yield list(range(start + self.rank, start + self.batch_size, self.processes))


class _Pool:
    """One dataset's frames.

    A frame is drawn for a rare class by the root of its area there, and a class by the root of how
    many frames show it: rare classes come up often, yet are not learnt by rote.
    """

    def __init__(self, frames: TrainingFrames, root: Path) -> None:
        self.indices = np.flatnonzero([entry.dataset.root == root for entry in frames.entries])
        self.has_aux = frames.entries[self.indices[0]].dataset.has_aux
        counts = frames.counts[self.indices]
        self.shares = counts.sum(0) / max(int(counts.sum()), 1)
        rare = self.shares < _RARE_SHARE
        rare[0] &= not has_background(frames.card.classes)
        self.frame_odds = np.sqrt(counts.T)
        self.class_odds = np.sqrt((counts > 0).sum(0)) * rare

    def frame_with(self, label: int, rng: Generator) -> int:
        return int(self.indices[_draw(self.frame_odds[label], rng)])


class Crops(torch.utils.data.Dataset):
    """Each crop also says, in `alive`, which of the two sensors the network is to see."""

    def __init__(
        self, frames: TrainingFrames, recipe: Recipe, hints_path: Path | None = None
    ) -> None:
        """`hints_path` is read with the first crop."""
        self.frames, self.recipe, self.hints_path = frames, recipe, hints_path
        self.size = recipe.crop_size or recipe.input_size
        roots = list(dict.fromkeys(entry.dataset.root for entry in frames.entries))
        self._pools = [_Pool(frames, root) for root in roots]
        self._odds = _dataset_odds(roots, self._pools, recipe)
        self.class_shares = self._odds @ np.array([pool.shares for pool in self._pools])
        unknown = np.array([pool.shares[0] for pool in self._pools])
        self._unknown_odds = unknown * has_background(frames.card.classes)
        self._figures = self._cut_out_people() if recipe.augment.crowds else []

    def _cut_out_people(self) -> list[crowds.Figure]:
        """From drawn masks, since a teacher's outlines are too round to learn shapes from."""
        frames, card = self.frames, self.frames.card
        person, figures = person_among(card.classes), list[crowds.Figure]()
        if person is None or card.modality != "thermal":
            return []
        for pool, odds in zip(self._pools, self._odds, strict=True):
            dataset = frames.entries[pool.indices[0]].dataset
            if dataset.annotation == "masks" and dataset.root != GENERATED:
                peopled = default_rng(0).permutation(pool.indices[pool.frame_odds[person] > 0])
                found = (f for i in peopled for f in crowds.figures_in(frames.frame(i), person))
                figures += islice(found, ceil(odds * _MOST_FIGURES))
        return figures

    def __getitem__(self, number: int) -> dict[str, np.ndarray]:
        rng, how, card = (
            default_rng([self.recipe.seed, number]),
            self.recipe.augment,
            self.frames.card,
        )
        pool = self._pools[_draw(self._odds, rng)]
        crop = self._crop(*self._choose(pool, rng), rng)
        self._paste_into(crop, pool, rng)
        has_aux = pool.has_aux
        if not has_aux and card.modality == "thermal" and rng.random() < how.made_up_thermal:
            crop, has_aux = (
                replace(crop, aux=cameras.made_up_thermal(crop, card.classes, rng)),
                True,
            )
        alive = self._alive(has_aux, rng)
        if self._figures and rng.random() < how.crowds:
            crowds.add_crowd(crop, self._figures, card.classes, alive, rng)
        if card.modality == "thermal" and rng.random() < how.harsh_conditions / 5:
            cameras.add_bonnet(crop, card.classes, rng)
        rgb, aux = crop.rgb, crop.aux
        if alive[0]:
            rgb = cameras.jitter_colour(rgb, how.colour_jitter, rng)
            if card.modality == "thermal":
                rgb = cameras.harsh_rgb(rgb, how.harsh_conditions, rng)
        if alive[1] and (how.other_cameras or how.harsh_conditions):
            aux = cameras.OTHER_CAMERAS[card.modality](crop, card, how, rng)
        if not alive[0]:
            crop.labels[aux == NO_DATA] = NO_LABEL
        hints = torch.from_numpy(crop.hints).half().numpy()
        return {"rgb": rgb, "aux": aux, "labels": crop.labels, "hints": hints, "alive": alive}

    def _alive(self, has_aux: bool, rng: Generator) -> np.ndarray:
        roll, dropout = rng.random(), self.recipe.augment.sensor_dropout
        return np.array([roll >= dropout or not has_aux, roll < 1 - dropout and has_aux])

    def _choose(self, pool: _Pool, rng: Generator) -> tuple[int, int | None]:
        """A frame, and perhaps a class to put the crop on."""
        if pool.class_odds.any() and rng.random() < self.recipe.augment.rare_class_crops:
            label = _draw(pool.class_odds, rng)
            return pool.frame_with(label, rng), label
        return int(rng.choice(pool.indices)), None

    def _paste_into(self, crop: Crop, pool: _Pool, rng: Generator) -> None:
        how = self.recipe.augment
        odds = self._odds * [p.has_aux == pool.has_aux and p.class_odds.any() for p in self._pools]
        if odds.any() and rng.random() < how.copy_paste:
            source = self._pools[_draw(odds, rng)]
            label = _draw(source.class_odds, rng)
            donor = self._crop(source.frame_with(label, rng), label, rng)
            augment.paste(donor, donor.labels == label, crop)
        if self._unknown_odds.any() and rng.random() < how.unknown_objects:
            source = self._pools[_draw(self._unknown_odds, rng)]
            augment.add_unknown_object(self._crop(source.frame_with(0, rng), 0, rng), crop, rng)

    def _crop(self, index: int, around: int | None, rng: Generator) -> Crop:
        rendering = int(rng.integers(1 + len(self.frames.entries[index].twins)))
        frame = self.frames.frame(index, rendering)
        return augment.crop(frame, self._hints[index], self.size, around, self.recipe.augment, rng)

    @cached_property
    def _hints(self) -> np.ndarray:
        if self.hints_path is None:
            return np.zeros((len(self.frames.entries), 1, 1, 0))
        return np.load(self.hints_path, mmap_mode="r")


class FeatureCrops(Crops):
    """For the teacher. Its features were computed once, so crops are whole cells, unchanged."""

    files: list[list[Path]]
    """Each frame's features."""

    def __getitem__(self, number: int) -> dict[str, np.ndarray]:
        rng = default_rng([self.recipe.seed, number])
        pool = self._pools[_draw(self._odds, rng)]
        index, around = self._choose(pool, rng)
        frame, cells = (
            self.frames.frame(index),
            np.load(self.files[index][0], mmap_mode="r").shape[:2],
        )
        size = cells[1] * STRIDE, cells[0] * STRIDE
        planes = resize(frame.rgb, size), resize(frame.aux, size), resize(frame.labels, size, True)
        places = np.argwhere(planes[2][::4, ::4] == around) * 4 // STRIDE
        centre = places[rng.integers(len(places))] if len(places) else rng.integers(cells)
        wanted = np.array(self.size[::-1]) // STRIDE
        first = np.clip(centre - rng.integers(wanted), 0, np.maximum(cells - wanted, 0))
        # A frame that is smaller than the crop repeats its last cells.
        rows, columns = (
            np.arange(f, f + w).clip(max=c - 1)
            for f, w, c in zip(first, wanted, cells, strict=True)
        )
        down, across = ((STRIDE * c[:, None] + np.arange(STRIDE)).ravel() for c in (rows, columns))
        if rng.random() < self.recipe.augment.flip:
            columns, across = columns[::-1], across[::-1]
        rgb, aux, labels = (plane.take(down, 0).take(across, 1) for plane in planes)
        rgb = cameras.jitter_colour(rgb, self.recipe.augment.colour_jitter, rng)
        features, alive = stacked(self.files[index], rows, columns), self._alive(pool.has_aux, rng)
        return {"rgb": rgb, "aux": aux, "labels": labels, "features": features, "alive": alive}


def _dataset_odds(roots: list[Path], pools: list[_Pool], recipe: Recipe) -> np.ndarray:
    """A dataset that `shares` leaves out has 1, or with no `shares` the root of its frames."""
    names = [root.absolute().name for root in roots]
    for name in (name for name in recipe.shares if name not in names):
        raise unknown_name("dataset in shares", name, names)
    real = np.array([root != GENERATED for root in roots])
    odds = [recipe.shares.get(name, 1) for name in names] if recipe.shares else None
    weights = real * (np.sqrt([len(pool.indices) for pool in pools]) if odds is None else odds)
    generated = recipe.augment.generated_scenes * (not real.all())
    return np.where(real, (1 - generated) * weights / weights.sum(), generated)


def _draw(odds: np.ndarray, rng: Generator) -> int:
    totals = odds.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], "right"))
