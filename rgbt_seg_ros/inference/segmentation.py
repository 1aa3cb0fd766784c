"""The result of segmenting one frame, and pictures of it."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ..core.labels import Palette, has_background
from ..models.card import ModelCard


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: np.ndarray
    """HxW uint8 class ids at the RGB frame's size; 255 where no sensor saw."""
    confidence: np.ndarray
    """HxW uint8: the class's probability times 255; 0 where no sensor saw."""
    picture: np.ndarray
    """The RGB frame, or without one the second sensor's greys in its place."""
    card: ModelCard

    def color(self) -> np.ndarray:
        """HxWx3 RGB: each class in its palette colour, and black where no sensor saw."""
        return colorize(self.labels, self.card.palette)

    def overlay(self, opacity: float = 0.5) -> np.ndarray:
        """HxWx3 RGB: the picture with every class but the background tinted."""
        return overlay(self.picture, self.labels, self.card.classes, self.card.palette, opacity)


def colorize(labels: np.ndarray, palette: Palette) -> np.ndarray:
    """Any uint8 ids, such as ground truth, as an RGB image."""
    return cv2.applyColorMap(labels, _colour_table(palette))


def overlay(
    picture: np.ndarray,
    labels: np.ndarray,
    classes: tuple[str, ...],
    palette: Palette,
    opacity: float = 0.5,
) -> np.ndarray:
    """Any uint8 ids over an RGB or grey picture of the same size."""
    result = as_rgb(picture)
    tinted = cv2.addWeighted(result, 1 - opacity, colorize(labels, palette), opacity, 0)
    first_tinted = int(has_background(classes))
    return cv2.copyTo(tinted, cv2.inRange(labels, first_tinted, len(classes) - 1), result)


def as_rgb(picture: np.ndarray) -> np.ndarray:
    """A new three-channel copy of an RGB or grey picture."""
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture.copy()


@lru_cache(maxsize=8)
def _colour_table(palette: Palette) -> np.ndarray:
    table = np.zeros((256, 1, 3), np.uint8)
    table[: len(palette), 0] = palette
    return table
