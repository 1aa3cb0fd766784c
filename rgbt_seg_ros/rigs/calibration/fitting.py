"""The simplest mapping that explains a set of matched points."""

from dataclasses import dataclass

import numpy as np

from ...sensors.geometry import Size
from ..rig import Mapping

_FREEDOMS = {
    "scale, roll and shift": 4,
    "affine": 6,
    "homography": 8,
    "homography and lens distortion": 9,
}
_WORTHWHILE = 0.7
"""A richer model must leave no more than this share of the error."""


@dataclass(frozen=True)
class Fit:
    mapping: Mapping
    model: str
    errors: np.ndarray
    """For each match, in RGB pixels."""

    @property
    def cost(self) -> float:
        """The mean error, without the few worst matches, which may be wrong."""
        return float(np.sort(self.errors)[: len(self.errors) - len(self.errors) // 10].mean())


def fit(
    rgb_size: Size,
    aux_size: Size,
    rgb_points: np.ndarray,
    aux_points: np.ndarray,
    tolerance_px: float,
    model: str | None = None,
) -> Fit:
    """From N x 2 points, with `model` or else the simplest one that is within the tolerance.

    A richer model bends more where there are no matches, so it has to earn its place.
    """
    fits: list[Fit] = []
    for name in [model] if model else _FREEDOMS:
        if fits and (fits[-1].cost <= tolerance_px or len(rgb_points) < _FREEDOMS[name]):
            break
        mapping = _solve(rgb_size, aux_size, rgb_points, aux_points, _FREEDOMS[name])
        misses = np.linalg.norm(mapping.to_rgb(aux_points) - rgb_points, axis=1)
        candidate = Fit(mapping, name, np.nan_to_num(misses, nan=np.inf))
        if not fits or candidate.cost < _WORTHWHILE * fits[-1].cost:
            fits.append(candidate)
    return fits[-1]


def _solve(
    rgb_size: Size,
    aux_size: Size,
    rgb_points: np.ndarray,
    aux_points: np.ndarray,
    freedoms: int,
) -> Mapping:
    """Gauss-Newton with Cauchy weights, in coordinates of about unit size."""
    from_unit, to_unit = np.linalg.inv(_to_unit(rgb_size)), _to_unit(aux_size)

    def mapping(values: np.ndarray) -> Mapping:
        a, b, x, y, stretch, shear, tilt_x, tilt_y, bend = np.pad(values, (0, 9 - freedoms))
        unit = [[a + stretch, shear - b, x], [shear + b, a - stretch, y], [tilt_x, tilt_y, 1]]
        return Mapping(rgb_size, aux_size, from_unit @ np.array(unit) @ to_unit, float(bend))

    def misses(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(mapping(values).to_rgb(aux_points) - rgb_points, nan=1e6)

    values = np.eye(freedoms)[0]
    for _ in range(12):
        miss = misses(values)
        squares = (miss**2).sum(axis=1)
        slopes = np.stack([(misses(values + d) - miss).ravel() for d in 1e-6 * np.eye(freedoms)], 1)
        weights = np.repeat(1 + squares / (9 * np.median(squares) + 1e-9), 2) ** -0.5
        step = np.linalg.lstsq(slopes * weights[:, None], miss.ravel() * weights, rcond=1e-6)[0]
        values = values - 1e-6 * step
    return mapping(values)


def _to_unit(size: Size) -> np.ndarray:
    scale = 2 / np.hypot(*size)
    x, y = (scale * (1 - side) / 2 for side in size)
    return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])
