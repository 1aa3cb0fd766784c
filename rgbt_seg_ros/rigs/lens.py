"""A calibrated camera: rays to pixels and back, through its lens's distortion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..sensors.geometry import Size, transform

DISTORTION_MODELS = {
    "none": (0,),
    "radtan": (4, 5),
    "plumb_bob": (4, 5, 8),
    "rational_polynomial": (8,),
    "equidistant": (4,),
}
"""Kalibr's and CameraInfo's names, and how many coefficients each may have."""

_RADII = np.tan(np.linspace(0, np.radians(85), 4096))


@dataclass(frozen=True, eq=False)
class Camera:
    size: Size
    matrix: np.ndarray
    """3x3, from distorted points on the plane z = 1 to pixels."""
    model: str = "none"
    coefficients: tuple[float, ...] = ()

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Where points on the plane z = 1 appear; NaN past the edge of the lens's model."""
        radius = np.linalg.norm(points, axis=-1, keepdims=True)
        radius[radius > self._radial_table[0][-1]] = np.nan
        return transform(self.matrix, points * self._radial(radius) + self._tangential(points))

    def points(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `pixels`. OpenCV's own gives up early at a wide lens's corners."""
        radii, distorted_radii = self._radial_table
        distorted = transform(np.linalg.inv(self.matrix), pixels)
        points = np.zeros_like(distorted)
        for _ in range(8):
            radial = distorted - self._tangential(points)
            seen_at = np.linalg.norm(radial, axis=-1, keepdims=True)
            points = radial / self._radial(np.interp(seen_at, distorted_radii, radii, right=np.nan))
        return points

    @cached_property
    def _radial_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Radii before and after distortion, up to where the polynomial turns back on itself.

        Past that, it would put a mirrored ghost of the picture around the real one.
        """
        distorted = _RADII * self._radial(_RADII)
        count = 1 + int(np.logical_and.accumulate(np.diff(distorted) > 0).sum())
        return _RADII[:count], distorted[:count]

    def _radial(self, radius: np.ndarray) -> np.ndarray:
        if self.model == "equidistant":
            radius = np.maximum(radius, 1e-9)
            angle = np.arctan(radius)
            return angle / radius * np.polyval([*self.coefficients[::-1], 1], angle**2)
        k1, k2, _, _, k3, k4, k5, k6 = (*self.coefficients, *[0.0] * 8)[:8]
        return np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)

    def _tangential(self, points: np.ndarray) -> np.ndarray:
        if self.model in ("none", "equidistant"):
            return np.zeros_like(points)
        p1, p2 = self.coefficients[2:4]
        x, y = points[..., 0], points[..., 1]
        xy, r2 = 2 * x * y, x * x + y * y
        return np.stack([p1 * xy + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + p2 * xy], -1)
