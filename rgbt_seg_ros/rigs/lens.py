"""A calibrated camera: rays to pixels and back, through its lens's distortion."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..sensors.geometry import Size, transform

_OPENCV_COUNTS = (4, 5, 8, 12, 14)
"""Radial and tangential, then rational, thin prism and a tilted sensor."""

DISTORTION_MODELS = {
    "none": (0,),
    "radtan": _OPENCV_COUNTS,
    "plumb_bob": _OPENCV_COUNTS,
    "rational_polynomial": _OPENCV_COUNTS,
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
        return transform(self._to_pixels, points * self._radial(radius) + self._tangential(points))

    def points(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `pixels`. OpenCV's own gives up early at a wide lens's corners."""
        radii, distorted_radii = self._radial_table
        distorted = transform(np.linalg.inv(self._to_pixels), pixels)
        points = np.zeros_like(distorted)
        for _ in range(8):
            radial = distorted - self._tangential(points)
            seen_at = np.linalg.norm(radial, axis=-1, keepdims=True)
            points = radial / self._radial(np.interp(seen_at, distorted_radii, radii, right=np.nan))
        return points

    @cached_property
    def _opencv(self) -> np.ndarray:
        """All fourteen of OpenCV's coefficients."""
        return np.pad(np.array(self.coefficients, float), (0, 14))[:14]

    @cached_property
    def _to_pixels(self) -> np.ndarray:
        """`matrix`, after the projection onto a tilted sensor."""
        if not self._opencv[12:].any():
            return self.matrix
        about_x, about_y = (cv2.Rodrigues(-v)[0] for v in np.eye(2, 3) * self._opencv[12:, None])
        turn = about_y @ about_x
        x, y, z = turn[:, 2]
        return self.matrix @ np.array([[z, 0, -x], [0, z, -y], [0, 0, 1]]) @ turn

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
        k1, k2, _, _, k3, k4, k5, k6 = self._opencv[:8]
        return np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)

    def _tangential(self, points: np.ndarray) -> np.ndarray:
        if self.model in ("none", "equidistant"):
            return np.zeros_like(points)
        (p1, p2), (s1, s2, s3, s4) = self._opencv[2:4], self._opencv[8:12]
        x, y = points[..., 0], points[..., 1]
        xy, r2 = 2 * x * y, x * x + y * y
        across = p1 * xy + p2 * (r2 + 2 * x * x) + (s1 + s2 * r2) * r2
        return np.stack([across, p1 * (r2 + 2 * y * y) + p2 * xy + (s3 + s4 * r2) * r2], -1)
