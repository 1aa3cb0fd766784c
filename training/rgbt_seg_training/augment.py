"""Random changes to a training frame whose second sensor is already normalised."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from rgbt_seg_ros.core.labels import NO_LABEL
from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.sensors.normalise import NO_DATA

from .hints import crop_hints
from .recipe import Augmentation

_GREYS = np.arange(256, dtype=np.float32) / 255


@dataclass(frozen=True)
class Crop(Frame):
    hints: np.ndarray
    """Channels first, on a coarser grid. It has no channels in a run with no `hint_teacher`."""


def crop(
    frame: Frame,
    hints: np.ndarray,
    size: tuple[int, int],
    around: int | None,
    how: Augmentation,
    rng: Generator,
) -> Crop:
    """A zoomed, rolled and perhaps mirrored window, which holds class `around` if one is given."""
    zoom = float(np.exp(rng.uniform(*np.log(how.zoom))))
    extent, reach = np.array(frame.labels.shape[::-1]), np.array(size) / 2 / zoom
    centre = rng.uniform(0, extent)
    if around is not None:
        places = np.argwhere(frame.labels[::4, ::4] == around)
        if len(places):
            centre = 4 * places[rng.integers(len(places)), ::-1] + rng.uniform(-0.7, 0.7, 2) * reach
    # A little overhang shows the network the padding of a camera with another aspect.
    margin = np.minimum(0.85 * reach, extent / 2)
    centre = np.clip(centre, margin, extent - margin)

    roll = rng.uniform(-1, 1) * how.roll_degrees
    matrix: np.ndarray = cv2.getRotationMatrix2D(centre.tolist(), roll, zoom)
    matrix[:, 2] -= centre
    if rng.random() < how.flip:
        matrix[0] *= -1
    matrix[:, 2] += np.array(size) / 2
    aux_matrix = matrix.copy()
    if rng.random() < how.other_cameras:
        aux_matrix[:, 2] += rng.uniform(-3, 3, 2)
    return Crop(
        cv2.warpAffine(frame.rgb, matrix, size),
        cv2.warpAffine(frame.aux, aux_matrix, size),
        cv2.warpAffine(frame.labels, matrix, size, flags=cv2.INTER_NEAREST, borderValue=NO_LABEL),
        crop_hints(hints, matrix, frame.labels.shape[::-1], size),
    )


def paste(donor: Crop, label: int, onto: Crop) -> None:
    """Copy one class's pixels between two crops."""
    where = ((donor.labels == label) & (onto.labels != NO_LABEL)).view(np.uint8)
    for plane in ("rgb", "aux", "labels"):
        cv2.copyTo(getattr(donor, plane), where, getattr(onto, plane))
    cells = onto.hints.shape[:0:-1]
    cover = cv2.resize(where.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
    onto.hints[:] += cover * (donor.hints - onto.hints)


def jitter_colour(rgb: np.ndarray, strength: float, rng: Generator) -> np.ndarray:
    """Exposure, gamma, white balance and saturation; black stays black."""
    exposure, gamma, saturation = np.exp(rng.uniform(-strength, strength, 3))
    balance = np.exp(rng.uniform(-strength, strength, 3) / 4)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    mixed = cv2.transform(rgb, exposure * balance[:, None] * mixing)
    return cv2.LUT(mixed, (255 * _GREYS**gamma + 0.5).astype(np.uint8))


def other_thermal_camera(thermal: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
    """Another contrast curve, a coarser sensor, noise, and a narrower view."""
    height, width = thermal.shape
    seen = thermal != NO_DATA
    curve = 0.35 + (_GREYS - 0.35) * np.exp(rng.uniform(-0.25, 0.25)) + rng.uniform(-0.05, 0.05)
    thermal = cv2.LUT(thermal, np.clip(255 * curve, 1, 255).astype(np.uint8))
    if rng.random() < chance:
        shrink = rng.uniform(0.25, 0.8)
        coarse = cv2.resize(cv2.blur(thermal, (3, 3)), None, fx=shrink, fy=shrink)
        grain = rng.integers(0, rng.integers(1, 12), coarse.shape, np.uint8)
        thermal = cv2.resize(cv2.add(coarse, grain), (width, height))
    if rng.random() < chance / 2:
        side = np.rot90(seen, int(rng.integers(4)))
        side[: int(rng.uniform(0.1, 0.5) * len(side))] = False
    return thermal * seen


def other_depth_camera(depth: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
    """A scale error, which is an offset in log depth, noise, and holes."""
    height, width = depth.shape
    seen = depth != NO_DATA
    depth = cv2.LUT(depth, np.clip(255 * _GREYS + rng.uniform(-8, 8), 1, 255).astype(np.uint8))
    if rng.random() < chance:
        depth = cv2.add(depth, rng.integers(0, 3, depth.shape, np.uint8))
    if rng.random() < chance:
        cells = rng.random(rng.integers(4, 24, 2), np.float32)
        shape = cv2.INTER_NEAREST if rng.random() < 0.5 else cv2.INTER_CUBIC
        seen &= cv2.resize(cells, (width, height), interpolation=shape) > rng.uniform(0.05, 0.35)
    return depth * seen
