"""The pairs of grey images that calibration works on, and the picture that shows its result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import blake2b

import cv2
import numpy as np

from ...core.errors import UserError
from ...core.modalities import MODALITIES, Modality
from ...sensors.geometry import ArrayPair, Box, Size, resize, size_of, size_text
from ...sensors.normalise import NO_DATA, normalise
from ..rig import Rig
from ..warping import blend, warp

_KEPT_PIXELS = 640 * 480
_PICTURE_ROWS = 3


@dataclass(frozen=True)
class Greys:
    """The images may be smaller than the cameras' own sizes."""

    rgb_size: Size
    aux_size: Size
    rgb: list[np.ndarray]
    aux: list[np.ndarray]

    def halves(self) -> list["Greys"]:
        return [replace(self, rgb=self.rgb[first::2], aux=self.aux[first::2]) for first in (0, 1)]


def gather(pairs: Iterable[ArrayPair], modality: Modality) -> Greys:
    """A repeated frame is kept once: it is no further evidence."""
    sizes, kept = None, {}
    for rgb, aux in pairs:
        sizes = sizes or (size_of(rgb), size_of(aux))
        if (size_of(rgb), size_of(aux)) != sizes:
            raise UserError(
                f"The images change size, from {' and '.join(map(size_text, sizes))} to "
                f"{size_text(size_of(rgb))} and {size_text(size_of(aux))}. A rig has one size."
            )
        greys = grey_pair(rgb, aux, modality)
        kept[blake2b(greys[1].tobytes()).digest()] = greys
    if sizes is None:
        raise UserError(
            f"No RGB and {modality} images in the recording have stamps close enough to pair. "
            "If the cameras keep different clocks, give --time-offset."
        )
    return Greys(*sizes, [rgb for rgb, _ in kept.values()], [aux for _, aux in kept.values()])


def grey_pair(rgb: np.ndarray, aux: np.ndarray, modality: Modality) -> ArrayPair:
    sensor = MODALITIES[modality]
    aux = normalise(aux, sensor.normalisation)
    aux = _filled(aux) if sensor.measures_distance else aux
    return _shrunk(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)), _shrunk(aux)


def before_and_after(greys: Greys, rig: Rig) -> np.ndarray:
    """A few pairs blended: simply stretched on the left, and through the rig on the right."""
    rows = []
    for index in np.unique(np.linspace(0, len(greys.rgb) - 1, _PICTURE_ROWS).astype(int)):
        rgb, aux = greys.rgb[index], greys.aux[index]
        size = size_of(rgb)
        before, after = resize(aux, size), warp(aux, rig, Box(0, 0, *rig.rgb_size), size)
        rows.append(
            np.hstack([_titled(blend(rgb, before), "before"), _titled(blend(rgb, after), "after")])
        )
    return np.vstack(rows)


def size_with(pixels: float, like: Size) -> Size:
    """The size that has about this many pixels, and the aspect of `like`."""
    scale = (pixels / (like[0] * like[1])) ** 0.5
    return max(2, round(like[0] * scale)), max(2, round(like[1] * scale))


def _shrunk(grey: np.ndarray) -> np.ndarray:
    size = size_with(min(_KEPT_PIXELS, grey.size), size_of(grey))
    return resize(grey, size)


def _filled(depth_greys: np.ndarray) -> np.ndarray:
    """Small holes take the farthest depth around them, as they are mostly the shadows of edges."""
    around = cv2.dilate(depth_greys, np.ones((9, 9), np.uint8))
    return np.where(depth_greys == NO_DATA, around, depth_greys)


def _titled(picture: np.ndarray, title: str) -> np.ndarray:
    cv2.rectangle(picture, (0, 0), (96, 30), (0, 0, 0), cv2.FILLED)
    return cv2.putText(picture, title, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 1)
