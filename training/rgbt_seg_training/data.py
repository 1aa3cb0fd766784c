"""Training crops. Crop number N depends only on N and the seed, so a run resumes exactly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, product
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from rgbt_seg_ros.core.labels import NO_LABEL, has_background
from rgbt_seg_ros.datasets import Dataset, Frame, Sample, open_dataset
from rgbt_seg_ros.demo import scene
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.normalise import NO_DATA, normalise

from . import augment
from .augment import Crop
from .recipe import Recipe

_GENERATED_SEEDS = range(1000, 1120)
"""Apart from the low seeds that the demo and the tests show."""


def generated_share(recipe: Recipe, classes: tuple[str, ...]) -> float:
    """Generated scenes have the street classes, so they can only join a dataset with those."""
    return recipe.augment.generated_scenes if classes == scene.CLASSES else 0


def fit_frame(frame: Frame, card: ModelCard) -> Frame:
    """Normalised, and scaled with its aspect kept to fit the network's input."""
    height, width = frame.labels.shape
    scale = min(card.input_size[0] / width, card.input_size[1] / height)
    size = round(width * scale), round(height * scale)
    return Frame(
        cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA),
        cv2.resize(normalise(frame.aux, card.normalisation), size, interpolation=cv2.INTER_AREA),
        cv2.resize(frame.labels, size, interpolation=cv2.INTER_NEAREST_EXACT),
    )


def network_inputs(rgb: Tensor, aux: Tensor) -> tuple[Tensor, Tensor]:
    """uint8 NxHxWx3 and NxHxW as a network takes them, channels-last in memory."""
    return rgb.float().permute(0, 3, 1, 2), aux.float().unsqueeze(3).permute(0, 3, 1, 2)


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


class Crops(torch.utils.data.Dataset):
    def __init__(
        self,
        dataset: Dataset,
        samples: Sequence[Sample],
        counts: np.ndarray,
        recipe: Recipe,
        card: ModelCard,
        hints_path: Path | None = None,
    ) -> None:
        """`counts` is from `Dataset.count_pixels`. `hints_path` is read with the first crop."""
        self.samples, self.recipe, self.card, self.hints_path = samples, recipe, card, hints_path
        self.class_pixels = counts.sum(0)
        self.renderings = _renderings(dataset, samples, recipe.augment.other_renderings)
        self.generated = [
            Sample(f"generated {seed}", partial(scene.street_scene, seed))
            for seed in _GENERATED_SEEDS
        ]
        if has_background(card.classes) and counts[:, 1:].any():
            counts = counts * (np.arange(counts.shape[1]) > 0)
        # A frame is drawn for a class by the root of its area there, and a class by the root of
        # how many frames show it: rare classes come up often, yet are not learnt by rote.
        self._frame_odds = np.sqrt(counts.T)
        self._class_odds = np.sqrt((counts > 0).sum(0))
        self._cache: dict[int, Frame] = {}
        self.cache_bytes = recipe.cache_mb << 20

    def __getitem__(self, number: int) -> dict[str, np.ndarray]:
        """Also says, in `alive`, which of the two sensors the network is to see."""
        rng, how = default_rng([self.recipe.seed, number]), self.recipe.augment
        if rng.random() < generated_share(self.recipe, self.card.classes):
            frame = self._crop(None, _draw(self._class_odds, rng), rng)
        else:
            frame = self._real_crop(number, rng)
        rgb, aux = augment.jitter_colour(frame.rgb, how.colour_jitter, rng), frame.aux
        if how.other_cameras:
            thermal = self.card.modality == "thermal"
            vary = augment.other_thermal_camera if thermal else augment.other_depth_camera
            aux = vary(aux, how.other_cameras, rng)
        roll = rng.random()
        alive = np.array([roll >= how.sensor_dropout, roll < 1 - how.sensor_dropout])
        if not alive[0]:
            frame.labels[aux == NO_DATA] = NO_LABEL
        return vars(frame) | {"rgb": rgb, "aux": aux, "alive": alive}

    def _real_crop(self, number: int, rng: Generator) -> Crop:
        how = self.recipe.augment
        if rng.random() < how.rare_class_crops:
            frame = self._class_crop(rng)[0]
        else:
            epoch, place = divmod(number, len(self.renderings))
            order = default_rng([self.recipe.seed, epoch, 1]).permutation(len(self.renderings))
            frame = self._crop(order[place], None, rng)
        if rng.random() < how.copy_paste:
            augment.paste(*self._class_crop(rng), onto=frame)
        return frame

    def _class_crop(self, rng: Generator) -> tuple[Crop, int]:
        label = _draw(self._class_odds, rng)
        return self._crop(_draw(self._frame_odds[label], rng), label, rng), label

    def _crop(self, index: int | None, around: int | None, rng: Generator) -> Crop:
        """Of that training frame or, for None, of a generated scene."""
        choices = self.generated if index is None else self.renderings[index]
        sample = choices[int(rng.integers(len(choices)))]
        frame = self._cache.get(id(sample))
        if frame is None:
            frame = fit_frame(sample.read(), self.card)
            size = sum(plane.nbytes for plane in vars(frame).values())
            if size <= self.cache_bytes:
                self._cache[id(sample)] = frame
                self.cache_bytes -= size
        crop_size = self.recipe.crop_size or self.recipe.input_size
        hints = np.zeros_like(self._hints[0]) if index is None else self._hints[index]
        return augment.crop(frame, hints, crop_size, around, self.recipe.augment, rng)

    @cached_property
    def _hints(self) -> np.ndarray:
        if self.hints_path is None:
            return np.zeros((len(self.samples), 1, 1, 0))
        return np.load(self.hints_path, mmap_mode="r")


def _draw(odds: np.ndarray, rng: Generator) -> int:
    return int(rng.choice(len(odds), p=odds / odds.sum()))


def _renderings(
    dataset: Dataset, samples: Sequence[Sample], folders: Sequence[str]
) -> list[list[Sample]]:
    """Each sample, with its twins from those of `folders` that this dataset has."""
    twins: dict[str, list[Sample]] = defaultdict(list)
    for folder, split in product(folders, ("train", "val")):
        if (dataset.root / split / folder).is_dir():
            for twin in open_dataset(dataset.root, folder).samples(split):
                twins[twin.name].append(twin)
    return [[sample, *twins[sample.name]] for sample in samples]
