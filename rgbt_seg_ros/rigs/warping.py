"""The second camera's image, moved to where the RGB camera sees the same things."""

import cv2
import numpy as np

from ..sensors.geometry import Box, Size, resize, size_of
from .reprojection import Reprojection
from .rig import Rig
from .smooth_maps import smooth_map

_OUTSIDE = np.float32(-16)
_LIFT_SHADOWS = np.sqrt(255 * np.arange(256)).astype(np.uint8)


def warp(image: np.ndarray, rig: Rig, region: Box, size: Size, nearest: bool = False) -> np.ndarray:
    """What `image` shows of a region of the RGB frame, at `size`; 0 outside the overlap."""
    if rig.is_same_view and region.size == rig.rgb_size:
        return resize(image, size, nearest)
    if rig.is_same_view and size_of(image) == rig.rgb_size:
        return resize(region.crop(image), size, nearest)
    source_size, points = rig.remember(_plan, region, size)
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(resize(image, source_size, nearest), points, None, interpolation)


def warp_depth(depth: np.ndarray, rig: Rig, region: Box, size: Size) -> np.ndarray:
    """As `warp`, with each pixel's own parallax if the rig knows its cameras.

    Depths are picked and never mixed, which would invent surfaces at every edge and hole.
    """
    if rig.cameras:
        return rig.remember(_reprojection, region, size)(depth)
    return warp(depth, rig, region, size, nearest=True)


def registered(image: np.ndarray, rig: Rig, size: Size, is_depth: bool) -> np.ndarray:
    """On the whole RGB frame, in the camera's own units. Unseen depth is 0, and thermal NaN."""
    whole = Box(0, 0, *rig.rgb_size)
    if is_depth:
        return warp_depth(image, rig, whole, size)
    moved = warp(image, rig, whole, size)
    if rig.is_same_view:
        return moved
    seen = rig.remember(_plan, whole, size)[1][..., 0] >= 0
    return moved if seen.all() else np.where(seen, moved, np.float32("nan"))


def blend(rgb: np.ndarray, registered: np.ndarray) -> np.ndarray:
    """RGB in green and the second sensor in magenta: misplaced edges show as coloured fringes."""
    grey = rgb if rgb.ndim == 2 else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return cv2.merge([registered, cv2.LUT(grey, _LIFT_SHADOWS), registered])


def _reprojection(rig: Rig, region: Box, size: Size) -> Reprojection:
    assert rig.cameras
    return Reprojection.plan(rig.cameras, region, size)


def _plan(rig: Rig, region: Box, size: Size) -> tuple[Size, np.ndarray]:
    """The size to shrink the source to, so that it does not alias, and where to sample it."""
    shares = smooth_map(lambda at: (rig.project(at) + 0.5) / rig.aux_size, region, size)
    inside = cv2.inRange(shares, (0, 0), (1, 1)) > 0
    row = int(inside.sum(axis=1).argmax())
    steps = np.linalg.norm(np.diff(shares[row, inside[row]], axis=0) * rig.aux_size, axis=1)
    shrink = max(1, int(np.median(steps))) if steps.size else 1
    width, height = (max(1, side // shrink) for side in rig.aux_size)
    # Clipped, so that the rim is not mixed with the zeros outside and taken for something cold.
    xs = np.clip(shares[..., 0] * width - 0.5, 0, width - 1)
    ys = np.clip(shares[..., 1] * height - 0.5, 0, height - 1)
    return (width, height), cv2.merge([np.where(inside, v, _OUTSIDE) for v in (xs, ys)])
