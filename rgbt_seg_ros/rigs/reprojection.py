"""A depth image as the RGB camera would have measured it, pixel by pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..sensors.geometry import Box, Size, transform
from .rig import CalibratedPair
from .smooth_maps import smooth_map

_NEAREST_M = 0.3
"""Parallax brings things in from outside the view. Room is made for those down to here."""
_CRACK = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Reprojection:
    """Two steps: turn the depth image to face the RGB camera's way, then undo the baseline.

    The first does not depend on depth, so it is a lookup that leaves no gaps, whatever the two
    resolutions. The second moves each pixel along its own line, by its parallax.
    """

    size: Size
    sources: np.ndarray
    """For each cell of the turned image, the depth pixel that it shows."""
    depth_gain: np.ndarray
    depth_shift_m: float
    places: tuple[np.ndarray, np.ndarray]
    """Where each cell lands if it is very far, on the output with a rim of one pixel."""
    parallax: tuple[np.ndarray, np.ndarray]
    """How far from there it lands at 1 m."""

    @classmethod
    def plan(cls, cameras: CalibratedPair, region: Box, size: Size) -> "Reprojection":
        rgb, aux, turn = cameras.rgb, cameras.aux, cameras.rgb_to_aux[:3, :3]
        centre = np.linalg.inv(cameras.rgb_to_aux)[:3, 3]
        scale = np.divide(size, region.size)

        def parallax(pixels: np.ndarray) -> np.ndarray:
            rays = rgb.points(pixels)
            # Measured at 10 m, so that a ray at the rim stays within the lens's model.
            moved = rgb.pixels(rays + (centre[:2] - rays * centre[2]) / 10)
            return np.nan_to_num(10 * (moved - pixels) * scale)

        def source(pixels: np.ndarray) -> np.ndarray:
            rays = rgb.points(pixels)
            gain = np.nan_to_num(1 / (rays @ turn[2, :2] + turn[2, 2]))
            return np.dstack([aux.pixels(transform(turn, rays)), gain])

        reach = smooth_map(parallax, region, size).reshape(-1, 2) / _NEAREST_M
        before, after = (np.clip(r.max(0), 0, size).astype(int) for r in (reach, -reach))
        cells = Box(*(-before).tolist(), *(size + before + after).tolist())
        sources = smooth_map(source, region, size, cells)
        xs, ys = np.meshgrid(np.arange(cells.width) + cells.x, np.arange(cells.height) + cells.y)
        across, down = cv2.split(smooth_map(parallax, region, size, cells))
        return cls(
            size,
            sources[..., :2].round().clip(-1, 1 << 14).astype(np.int16),
            sources[..., 2].copy(),
            float(centre[2]),
            ((xs + 1.5).astype(np.float32), (ys + 1.5).astype(np.float32)),
            (across, down),
        )

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def __call__(self, depth: np.ndarray) -> np.ndarray:
        """uint16 millimetres or float metres, in and out; 0 where the depth camera saw nothing."""
        units = 1000 if depth.dtype == np.uint16 else 1
        turned = cv2.remap(depth, self.sources, None, cv2.INTER_NEAREST)
        along = turned.astype(np.float32) * self.depth_gain + self.depth_shift_m * units
        valid = np.flatnonzero((turned > 0) & (along > 0) & (along < np.inf))
        inverse = units / along
        width, height = self.size
        xs, ys = (
            (place + shift * inverse).clip(0, side + 1).astype(np.int32)
            for place, shift, side in zip(self.places, self.parallax, self.size, strict=True)
        )
        targets = (ys * (width + 2) + xs).take(valid).astype(np.intp)
        nearest = _nearest_of_each(targets, along.take(valid), (height + 2) * (width + 2))
        image = nearest.reshape(height + 2, width + 2)[1:-1, 1:-1]
        # A slanted surface is stretched. Closing fills its cracks, and the median removes what
        # shows through them; both pick depths that were measured.
        closed = cv2.morphologyEx(image, cv2.MORPH_CLOSE, _CRACK)
        image = cv2.medianBlur(np.where(image > 0, image, closed), 3)
        return (image + 0.5).clip(0, 65535).astype(np.uint16) if units > 1 else image


def _nearest_of_each(targets: np.ndarray, depths: np.ndarray, count: int) -> np.ndarray:
    """A z-buffer. `np.minimum.at` is slow before numpy 1.25."""
    nearest = np.zeros(count, np.float32)
    while targets.size:
        nearest[targets] = depths
        hidden = np.flatnonzero(depths < nearest.take(targets))
        hidden = hidden[np.argsort(-depths[hidden])]
        targets, depths = targets[hidden], depths[hidden]
    return nearest
