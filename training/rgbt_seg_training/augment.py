"""Cutting crops from a frame whose second sensor is already normalised, and pasting into them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from rgbt_seg_ros.core.labels import NO_LABEL
from rgbt_seg_ros.datasets import Frame

from .hints import crop_hints
from .recipe import Augmentation

_MOST_MISALIGNMENT_PX = 5


@dataclass(frozen=True)
class Crop:
    rgb: np.ndarray
    aux: np.ndarray
    labels: np.ndarray
    hints: np.ndarray
    """Channels first, on a coarser grid. It has no channels in a run with no `hint_teacher`."""


def log_uniform(limits: tuple[float, float], rng: Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))


def crop(
    frame: Frame,
    hints: np.ndarray,
    size: tuple[int, int],
    around: int | None,
    how: Augmentation,
    rng: Generator,
) -> Crop:
    """A zoomed, rolled and perhaps mirrored window, which holds class `around` if one is given."""
    zoom = log_uniform(how.zoom, rng)
    extent, reach = np.array(frame.labels.shape[::-1]), np.array(size) / 2 / zoom
    centre = rng.uniform(0, extent)
    if around is not None:
        places = np.argwhere(frame.labels[2::4, 2::4] == around)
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
        aux_matrix[:, 2] += rng.triangular(-1, 0, 1, 2) * _MOST_MISALIGNMENT_PX
    return Crop(
        cv2.warpAffine(frame.rgb, matrix, size),
        cv2.warpAffine(frame.aux, aux_matrix, size),
        cv2.warpAffine(frame.labels, matrix, size, flags=cv2.INTER_NEAREST, borderValue=NO_LABEL),
        crop_hints(hints, matrix, frame.labels.shape[::-1], size),
    )


def paste(donor: Crop, where: np.ndarray, onto: Crop) -> None:
    """Copy some pixels between two crops, but not onto the padding."""
    where = (where & (onto.rgb[..., 1] | onto.aux).astype(bool)).view(np.uint8)
    for plane in ("rgb", "aux", "labels"):
        cv2.copyTo(getattr(donor, plane), where, getattr(onto, plane))
    cells = onto.hints.shape[:0:-1]
    cover = cv2.resize(where.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
    onto.hints[:] += cover * (donor.hints - onto.hints)


def add_unknown_object(donor: Crop, onto: Crop, rng: Generator) -> None:
    """A lump or a box of the donor's texture, in other colours and warmth, as class 0."""
    height, width = onto.labels.shape
    centre, radii = rng.uniform((0, height / 3), (width, height)), rng.uniform(8, 45, 2)
    turns = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(6, 16)))
    corners = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(0.6, 1, (len(turns), 1))
    if rng.random() < 0.4:
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * rng.uniform(0.6, 0.9, (4, 2))
    where = cv2.fillPoly(np.zeros_like(onto.labels), [(centre + radii * corners).astype(int)], (1,))
    rgb = cv2.transform(donor.rgb, np.diag(rng.uniform(0.5, 1.5, 3) * (onto.rgb.mean() + 20) / 110))
    aux = cv2.convertScaleAbs(donor.rgb[..., 1], alpha=0.2, beta=rng.uniform(60, 170))
    thing = Crop(rgb, aux * onto.aux.astype(bool), np.zeros_like(onto.labels), 0 * donor.hints)
    # A person or a car in the donor is no unknown object.
    paste(thing, where.view(bool) & (donor.labels == 0), onto)
