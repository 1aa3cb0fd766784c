"""More people for each crop: small, faint, half hidden, and often seen by one sensor alone.

Real frames hold few distant people, and a loss that counts pixels hardly notices those.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np
from numpy.random import Generator

from rgbt_seg_ros.core.class_names import person_among
from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.sensors.normalise import NO_DATA

from .augment import Crop, log_uniform
from .features import STRIDE

_GROUND = "road", "sidewalk"
_HEIGHTS_PX = (16, 70)
_SHORTEST_DONOR_PX = 32
_WARMTH = (12, 90)
"""Grey levels between a figure and what is behind it."""


@dataclass(frozen=True)
class Figure:
    rgb: np.ndarray
    heat: np.ndarray
    """How its warmth varies over the body, with no mean and a deviation of 1."""
    cover: np.ndarray


def figures_in(frame: Frame, person: int) -> Iterator[Figure]:
    """Those that are upright and large enough to have an outline."""
    count, patches, boxes, _ = cv2.connectedComponentsWithStats((frame.labels == person).view("u1"))
    for number in range(1, count):
        x, y, width, height, area = boxes[number]
        if height < max(_SHORTEST_DONOR_PX, 1.3 * width) or area > 0.8 * width * height:
            continue
        window = np.s_[y : y + height, x : x + width]
        inside, rgb, heat = patches[window] == number, frame.rgb[window], frame.aux[window]
        heat = (heat if heat.any() else rgb[..., 1]).astype(np.float32)
        heat = (heat - heat[inside].mean()) / (heat[inside].std() + 4)
        size = np.ceil(np.multiply((width, height), min(1, _HEIGHTS_PX[1] / height))).astype(int)
        yield Figure(*(_resized(plane, size) for plane in (rgb, heat, inside)))


def add_crowd(
    crop: Crop, figures: list[Figure], classes: tuple[str, ...], alive: np.ndarray, rng: Generator
) -> None:
    """Stands them on the far side of the ground. Warm shapes that are nobody go in too."""
    ground = np.isin(crop.labels[::4, ::4], [classes.index(c) for c in _GROUND if c in classes])
    columns = np.flatnonzero(ground.any(0))
    for _ in range(rng.integers(1, 4)):
        height = log_uniform(_HEIGHTS_PX, rng)
        if alive[1]:
            anywhere = rng.uniform(0, crop.labels.shape[::-1])
            _stand(crop, _nobody(rng), anywhere, height * rng.uniform(0.4, 1), None, alive, rng)
        if not len(columns):
            continue
        column = rng.choice(columns)
        foot = np.array(
            [4 * column, 4 * ground[:, column].argmax() + height * rng.uniform(-0.2, 0.5)]
        )
        for _ in range(rng.choice((1, 1, 2, 3))):
            figure = figures[rng.integers(len(figures))]
            _stand(crop, figure, foot, height, person_among(classes), alive, rng)
            foot = foot + height * rng.uniform((0.2, -0.06), (0.8, 0.06))


def _nobody(rng: Generator) -> Figure:
    """A post, a window, a lamp, or a box on a pole."""
    width = int(rng.integers(3, 8) if rng.random() < 0.2 else rng.integers(14, 56))
    cover: np.ndarray = np.ones((40, width), np.float32)
    if width > 8 and rng.random() < 0.4:
        cover = cv2.ellipse(0 * cover, ((width / 2, 20), (width, 40), 0), (1,), -1)
    elif width > 8 and rng.random() < 0.6:
        cover[:, abs(np.arange(width) - width / 2) > 2] = 0
        cover[rng.integers(10) : rng.integers(18, 34)] = 1
    heat = _resized(rng.normal(size=(3, 3)), (width, 40))
    return Figure(np.full((40, width, 3), rng.uniform(0, 255), np.float32), heat, cover)


def _stand(
    crop: Crop,
    figure: Figure,
    foot: np.ndarray,
    height: float,
    label: int | None,
    alive: np.ndarray,
    rng: Generator,
) -> None:
    width = height * figure.cover.shape[1] / len(figure.cover) * rng.uniform(0.85, 1.15)
    size, mirror = (max(2, round(width)), round(height)), rng.choice((-1, 1))
    rgb, heat, cover = (
        cv2.copyMakeBorder(_resized(plane[:, ::mirror], size), 2, 2, 2, 2, border)
        for plane, border in (
            (figure.rgb, cv2.BORDER_REPLICATE),
            (figure.heat, cv2.BORDER_REPLICATE),
            (figure.cover, cv2.BORDER_CONSTANT),
        )
    )
    if height > 30 and rng.random() < 0.2:  # Behind a car or a hedge.
        cover[round(height * rng.uniform(0.45, 0.8)) :] = 0
    left, top = round(foot[0] - width / 2), round(foot[1] - height)
    window = np.s_[max(top, 0) : top + len(cover), max(left, 0) : left + cover.shape[1]]
    if min(left, top) < 0 or crop.labels[window].shape != cover.shape:
        return
    if not (crop.rgb[window][..., 1] | crop.aux[window]).all():  # The padding.
        return
    soft = cv2.GaussianBlur(cover, (5, 5), rng.uniform(0.5, 1.4))

    # By day a body may be no warmer than the street, and by night it may be all that shows.
    faint = rng.choice(3, p=(0.5, 0.4, 0.1)) if alive.all() else 0
    behind = crop.rgb[window].astype(np.float32)
    light = ((behind.mean() + 10) / (rgb.mean() + 10)) ** rng.uniform(0.3, 0.9)
    shown = rng.uniform(0, 0.35) if faint == 1 else rng.uniform(0.7, 1)
    crop.rgb[window] = (behind + shown * soft[..., None] * (light * rgb - behind)).clip(0, 255)

    behind = crop.aux[window].astype(np.float32)
    warmth = rng.uniform(-30, 15) if faint == 2 else log_uniform(_WARMTH, rng)
    body = (
        behind.mean()
        + warmth
        + behind.std() / 2
        + heat * (5 + abs(warmth) * rng.uniform(0.1, 0.45))
    )
    crop.aux[window] = (behind + soft * (body - behind)).clip(1, 255) * (behind != NO_DATA)
    if label is not None:
        crop.labels[window][soft > 0.25] = label
        rows, columns = (slice(side.start // STRIDE, ceil(side.stop / STRIDE)) for side in window)
        crop.hints[:, rows, columns] = 0


def _resized(plane: np.ndarray, size: tuple[int, int] | np.ndarray) -> np.ndarray:
    how = cv2.INTER_AREA if size[1] < len(plane) else cv2.INTER_LINEAR
    return cv2.resize(plane.astype(np.float32), (int(size[0]), int(size[1])), interpolation=how)
