"""Whether one pair of images shows the same view. `docs/calibration.md` has the method."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import cv2
import numpy as np

from ..sensors.geometry import Size, resize, size_of
from ..sensors.normalise import NO_DATA

_CELLS, _PIXELS_PER_CELL = 160 * 120, 4
"""Distances are given as at 640x480."""
_LOG = (255 / np.log(33) * np.log1p(np.arange(256) / 8)).astype(np.float32)
_FAINT_ENERGY = 200
_RIM = 4
"""Both cameras may have a border or dark corners, which would match whatever they show."""

# Scores are in standard deviations of the correlation over all shifts.
_CHANCE_SCORE, _CLEAR_SCORE, _CERTAIN_SCORE = 3.5, 6.0, 9.0
_CLEARLY_BETTER = 1.4
_EXACT_PX, _NEAR_PX = 5.0, 11.0
_ZOOMS = (0.77, 0.83, 0.88, 0.93, 1.07, 1.14, 1.21, 1.3)

_TILES, _LINES_IN_A_TILE, _DETAILED_TILES = (8, 6), 0.06, 0.28
_COPY_LIKENESS = 0.4


class Verdict(Enum):
    AGREES = auto()
    NEARLY_AGREES = auto()
    """Better fused than not, and better still if calibrated."""
    DISAGREES = auto()
    IS_A_COPY = auto()
    """More alike than two kinds of camera can be."""
    CANNOT_TELL = auto()

    @property
    def is_for(self) -> bool:
        return self in (Verdict.AGREES, Verdict.NEARLY_AGREES)

    @property
    def is_against(self) -> bool:
        return self in (Verdict.DISAGREES, Verdict.IS_A_COPY)


@dataclass(frozen=True)
class Agreement:
    verdict: Verdict
    why: str = ""
    """Follows "The thermal stream"."""
    is_certain: bool = False
    """Chance cannot explain it."""


def check_size_for(frame_size: Size) -> Size:
    """The size at which images are compared."""
    scale = (_CELLS / (frame_size[0] * frame_size[1])) ** 0.5
    width, height = (cv2.getOptimalDFTSize(max(32, round(side * scale))) for side in frame_size)
    return width, height


@dataclass(frozen=True, eq=False)
class Edges:
    """A small image's edges, in a form that two kinds of camera share."""

    levels: np.ndarray
    seen: np.ndarray

    @classmethod
    def of_rgb(cls, rgb: np.ndarray) -> "Edges":
        """In log greys, so that shadows count as much as highlights."""
        grey = cv2.cvtColor(resize(rgb, check_size_for(size_of(rgb))), cv2.COLOR_RGB2GRAY)
        return cls(cv2.LUT(grey, _LOG), _without_rim(np.ones_like(grey)))

    @classmethod
    def of_aux(cls, greys: np.ndarray) -> "Edges":
        """From normalised, registered greys. The rim of a hole is no edge of the scene."""
        return cls(greys.astype(np.float32), _without_rim(_eroded(greys != NO_DATA, 3)))

    @cached_property
    def field(self) -> np.ndarray:
        """HxWx2: each edge's doubled angle, so that it does not matter which side is brighter."""
        directions = _directions(self.levels, self.seen)
        return directions - cv2.blur(directions, (9, 9))

    @cached_property
    def detailed_tiles(self) -> np.ndarray:
        """Where there are fine lines. Noise has no direction, and smoke and halos are smooth."""
        fine = self.levels - cv2.GaussianBlur(self.levels, (0, 0), 1.5)
        along = cv2.blur(_directions(fine, _eroded(self.seen, 5)), (5, 5))
        lines = (cv2.magnitude(*cv2.split(along)) > 0.2).astype(np.float32)
        return cv2.resize(lines, _TILES, interpolation=cv2.INTER_AREA) > _LINES_IN_A_TILE


def have_detail(*images: Edges) -> bool:
    """Whether all show enough, in the same places, that they would match if they were aligned."""
    shared = np.logical_and.reduce([image.detailed_tiles for image in images])
    return bool(shared.mean() >= _DETAILED_TILES)


def compare(rgb: Edges, aux: Edges) -> Agreement:
    spectrum = cv2.mulSpectrums(cv2.dft(rgb.field), cv2.dft(aux.field), 0, conjB=True)
    surface = np.fft.fftshift(cv2.idft(spectrum, flags=cv2.DFT_SCALE)[..., 0])
    deviation = float(surface.std()) + 1e-6
    row, column = (side // 2 for side in surface.shape)
    as_is = float(surface[row - 1 : row + 2, column - 1 : column + 2].max()) / deviation
    shifted, shift_px = float(surface.max()) / deviation, _shift_px(surface)
    if shift_px <= _NEAR_PX:
        as_is = shifted
    rivals = [(float(np.vdot(rgb.field, f)) / deviation, why) for f, why in _mistakes(aux.field)]
    rival, why = max([*rivals, (shifted, f"is about {shift_px:.0f} px off the RGB image")])
    if rival >= max(_CLEAR_SCORE, _CLEARLY_BETTER * as_is):
        # Where there is little to see, a few strong edges can match anywhere.
        if have_detail(rgb, aux) or (rival >= _CERTAIN_SCORE and _both_show_lines(rgb, aux)):
            return Agreement(Verdict.DISAGREES, why, rival >= _CERTAIN_SCORE)
    elif as_is >= _CLEAR_SCORE:
        if _likeness(rgb, aux) > _COPY_LIKENESS and have_detail(rgb, aux):
            return Agreement(Verdict.IS_A_COPY, "shows the RGB camera's picture", True)
        exact = rival <= as_is and shift_px <= _EXACT_PX
        verdict = Verdict.AGREES if exact else Verdict.NEARLY_AGREES
        return Agreement(verdict, is_certain=as_is >= _CERTAIN_SCORE)
    elif as_is < _CHANCE_SCORE and have_detail(rgb, aux):
        return Agreement(Verdict.DISAGREES, "does not show what the RGB camera shows")
    return Agreement(Verdict.CANNOT_TELL)


def vertex(before: float, peak: float, after: float) -> float:
    """How far from the middle one of three scores their parabola peaks."""
    return (after - before) / (2 * (2 * peak - before - after) + 1e-9)


def _both_show_lines(rgb: Edges, aux: Edges) -> bool:
    return min(rgb.detailed_tiles.mean(), aux.detailed_tiles.mean()) >= _DETAILED_TILES / 3


def _shift_px(surface: np.ndarray) -> float:
    height, width = surface.shape
    row, column = divmod(int(surface.argmax()), width)
    across = surface[row].take([column - 1, column, column + 1], mode="wrap")
    down = surface[:, column].take([row - 1, row, row + 1], mode="wrap")
    cells = np.hypot(column + vertex(*across) - width // 2, row + vertex(*down) - height // 2)
    return float(cells) * _PIXELS_PER_CELL


def _mistakes(field: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """The field as it would be if a common mistake were undone."""
    across, diagonal = cv2.split(field)
    reflected = cv2.merge([across, -diagonal])
    yield cv2.flip(reflected, 1), "is mirrored"
    yield cv2.flip(reflected, 0), "is upside down"
    yield cv2.flip(field, -1), "is upside down"
    width, height = size_of(field)
    for zoom in _ZOOMS:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, zoom)
        moved = cv2.warpAffine(field, matrix, (width, height), flags=cv2.INTER_NEAREST)
        yield moved, "has another field of view than the RGB image"


def _likeness(rgb: Edges, aux: Edges) -> float:
    """1 if every spot that is brighter than its neighbours in one is so in the other."""
    first, second = (np.sign(e.levels - cv2.blur(e.levels, (5, 5))) for e in (rgb, aux))
    return float((first * second).mean())


def _directions(levels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    dx, dy = cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)
    xx, yy = dx * dx, dy * dy
    energy = xx + yy
    # Faint and strong edges count nearly alike, but a ripple of one grey level counts for little.
    weight = seen / (energy + cv2.blur(energy, (9, 9)) + _FAINT_ENERGY)
    return cv2.merge([(xx - yy) * weight, 2 * dx * dy * weight])


def _eroded(mask: np.ndarray, side: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((side, side), np.uint8))


def _without_rim(seen: np.ndarray) -> np.ndarray:
    seen[:_RIM] = seen[-_RIM:] = seen[:, :_RIM] = seen[:, -_RIM:] = 0
    return seen
