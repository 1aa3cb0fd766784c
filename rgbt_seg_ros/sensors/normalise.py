"""Thermal and depth images as the uint8 plane that training and the runtime feed a network.

In that plane 0 means "this sensor saw nothing here", and measurements take 1 to 255.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np

Normalisation = Literal["adaptive", "camera", "log_depth"]
"""`camera` passes 8-bit images through untouched, for checkpoints that were trained that way."""

NO_DATA = 0
DepthRange = tuple[float, float]
"""The nearest and the farthest metres that a model tells apart."""
INDOOR_RANGE_M: DepthRange = (0.3, 12.0)

_GAIN_SAMPLES = 12_000
_STRIP_ROWS = 24
_SPREAD_PER_NOISE, _CONTRAST_PER_NOISE = 32, 6
_CONTRAST_CELLS = 6
_SIGNAL_PER_NOISE = 12
_EDGE_ROWS = 3
"""They may hold telemetry."""


@dataclass(frozen=True)
class ThermalCurve:
    """grey = median_grey + greys_per_fold * asinh(knee * (value - median) / the gain's `scale`)"""

    scale: Literal["spread", "contrast"] = "spread"
    knee: float = 3.0
    median_grey: float = 88.0
    greys_per_fold: float = 40.0


BY_SPREAD = ThermalCurve()
BY_CONTRAST = ThermalCurve("contrast", knee=0.8, median_grey=128.0, greys_per_fold=36.0)
"""A cold sky or a hot bonnet hardly moves it, and black-hot fits it as well as white-hot."""


@dataclass(frozen=True)
class ThermalGain:
    """Where a thermal image's values lie, in that image's own units."""

    median: float
    spread: float
    blank: bool = False
    """The scene has no more contrast than the sensor's noise."""
    contrast: float | None = None
    """The usual difference between spots a twentieth of the width apart. Default: from `spread`."""

    def scale(self, name: str) -> float:
        return self.spread if name == "spread" else self.contrast or self.spread / 4


@np.errstate(invalid="ignore")
def measure_gain(thermal: np.ndarray) -> ThermalGain:
    """Percentiles of a grid of pixels, so dead pixels and small hot objects do not move them."""
    step = max(1, int((thermal.size / _GAIN_SAMPLES) ** 0.5))
    grid = thermal[::step, :-1:step].astype(np.float32)
    values = grid.ravel()
    differences = np.abs(values - thermal[::step, 1::step].ravel())
    finite = np.isfinite(differences)
    if not finite.any():
        return ThermalGain(0.0, 1.0, blank=True)
    values, differences = np.sort(values[finite]), np.sort(differences[finite])
    lowest, low, median, high, highest = (
        float(values[int(share * (values.size - 1))]) for share in (0.0005, 0.05, 0.5, 0.95, 0.9995)
    )
    # The largest differences between neighbours are edges; the rest are noise.
    noise = float(differences[: differences.size * 4 // 5 + 1].mean())
    noise = max(noise, 0.5 if thermal.dtype.kind in "ui" else 1e-5 * max(abs(median), 1e-3))
    spread = max(high - low, _SPREAD_PER_NOISE * noise)
    contrast = max(_contrast(grid), _CONTRAST_PER_NOISE * noise)
    least = _SIGNAL_PER_NOISE * noise
    blank = highest - lowest < least and not _has_a_spot(thermal, median, least)
    return ThermalGain(median, spread, blank, contrast)


def _has_a_spot(thermal: np.ndarray, median: float, least: float) -> bool:
    """A distant person is too small for the percentiles, but larger than a dead pixel."""
    inner = thermal[_EDGE_ROWS:-_EDGE_ROWS].astype(np.float32) - median
    if not inner.size:
        return False
    smooth = cv2.medianBlur(np.nan_to_num(inner, copy=False, posinf=0, neginf=0), 3)
    return bool(np.abs(smooth[1:-1, 1:-1]).max(initial=0) >= least)


def _contrast(grid: np.ndarray) -> float:
    """A border or a saturated patch has no differences at all, and is left out."""
    steps = np.abs(grid[::2, _CONTRAST_CELLS:] - grid[::2, :-_CONTRAST_CELLS])
    steps = np.sort(steps[(steps > 0) & (steps < np.inf)])
    return float(steps[steps.size * 4 // 5]) if steps.size else 0.0


def normalise_thermal(
    thermal: np.ndarray, gain: ThermalGain | None = None, curve: ThermalCurve = BY_SPREAD
) -> np.ndarray:
    """Greys that do not depend on the camera's gain or offset.

    The curve is linear around the median and logarithmic beyond, so a distant person stays
    distinct from both the background and an exhaust pipe.
    """
    gain = gain or measure_gain(thermal)
    if thermal.dtype == np.uint8:
        return cv2.LUT(thermal, _thermal_curve(np.arange(256, dtype=np.float32), gain, curve))
    if thermal.dtype == np.uint16:
        counts = np.arange(int(thermal.max()) + 1, dtype=np.float32)
        return _look_up(_thermal_curve(counts, gain, curve), thermal)
    return _thermal_curve(thermal.astype(np.float32, copy=False), gain, curve)


def normalise_depth(depth: np.ndarray, range_m: DepthRange = INDOOR_RANGE_M) -> np.ndarray:
    """Log depth, from uint16 millimetres or float metres (REP 118)."""
    if depth.dtype == np.uint16:
        return _look_up(_millimetre_greys(range_m), depth)
    valid, (nearest_m, farthest_m) = np.isfinite(depth) & (depth > 0), range_m
    folds = np.log(np.clip(depth, nearest_m, farthest_m) / nearest_m, dtype=np.float32)
    return _greys(1 + folds * float(254 / np.log(farthest_m / nearest_m)), valid)


def normalise(
    image: np.ndarray,
    normalisation: Normalisation,
    gain: ThermalGain | None = None,
    curve: ThermalCurve = BY_SPREAD,
    depth_range_m: DepthRange = INDOOR_RANGE_M,
) -> np.ndarray:
    """The second sensor's image as greys. For a model's own, use `ModelCard.normalise`."""
    if normalisation == "log_depth":
        return normalise_depth(image, depth_range_m)
    if normalisation == "camera" and image.dtype == np.uint8:
        return image
    return normalise_thermal(image, gain, curve)


def _thermal_curve(values: np.ndarray, gain: ThermalGain, curve: ThermalCurve) -> np.ndarray:
    folds = np.arcsinh((values - gain.median) * (curve.knee / gain.scale(curve.scale)))
    return _greys(curve.median_grey + curve.greys_per_fold * folds, np.isfinite(values))


def _look_up(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """In strips: numpy widens each index to eight bytes first, and those should stay in cache."""
    greys = np.empty(counts.shape, np.uint8)
    for top in range(0, len(counts), _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        table.take(counts[rows], out=greys[rows], mode="clip")
    return greys


def _greys(levels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return np.where(valid, np.clip(levels + 0.5, 1, 255), NO_DATA).astype(np.uint8)


@cache
def _millimetre_greys(range_m: DepthRange) -> np.ndarray:
    return normalise_depth(np.arange(1 << 16, dtype=np.float32) / 1000, range_m)
