"""The second camera's image, moved to where the RGB camera sees the same things."""

from functools import lru_cache

import cv2
import numpy as np

from ..sensors.geometry import Box, Size, pixel_grid, resize, scaling, size_of, transform
from .rig import Mapping, Rig

_OUTSIDE = np.float32(-16)
_CELL = 8
_LIFT_SHADOWS = np.sqrt(255 * np.arange(256)).astype(np.uint8)


def warp(image: np.ndarray, rig: Rig, region: Box, size: Size, nearest: bool = False) -> np.ndarray:
    """What `image` shows of a region of the RGB frame, at `size`; 0 outside the overlap."""
    source_size, points = _plan(rig, region, size)
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(resize(image, source_size, nearest), points, None, interpolation)


def stretch(
    image: np.ndarray, frame_size: Size, region: Box, size: Size, nearest: bool = False
) -> np.ndarray:
    """As `warp`, for an image that shows the same view as the whole RGB frame."""
    if region.size == frame_size:
        return resize(image, size, nearest)
    if size_of(image) == frame_size:
        return resize(region.crop(image), size, nearest)
    return warp(image, _same_view(frame_size, size_of(image)), region, size, nearest)


def blend(rgb: np.ndarray, registered: np.ndarray) -> np.ndarray:
    """RGB in green and the second sensor in magenta: misplaced edges show as coloured fringes."""
    grey = rgb if rgb.ndim == 2 else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return cv2.merge([registered, cv2.LUT(grey, _LIFT_SHADOWS), registered])


@lru_cache(maxsize=4)
def _same_view(frame_size: Size, aux_size: Size) -> Rig:
    return Mapping(frame_size, aux_size, scaling(aux_size, frame_size)).rig()


@lru_cache(maxsize=6)
def _plan(rig: Rig, region: Box, size: Size) -> tuple[Size, np.ndarray]:
    """The size to shrink the source to, so that it does not alias, and where to sample it."""
    shares = _sample_shares(rig, region, size)
    inside = cv2.inRange(shares, (0, 0), (1, 1)) > 0
    row = int(inside.sum(axis=1).argmax())
    steps = np.linalg.norm(np.diff(shares[row, inside[row]], axis=0) * rig.aux_size, axis=1)
    shrink = max(1, int(np.median(steps))) if steps.size else 1
    width, height = (max(1, side // shrink) for side in rig.aux_size)
    # Clipped, so that the rim is not mixed with the zeros outside and taken for something cold.
    xs = np.clip(shares[..., 0] * width - 0.5, 0, width - 1)
    ys = np.clip(shares[..., 1] * height - 0.5, 0, height - 1)
    return (width, height), cv2.merge([np.where(inside, v, _OUTSIDE) for v in (xs, ys)])


def _sample_shares(rig: Rig, region: Box, size: Size) -> np.ndarray:
    """For each output pixel, its place in the second image, from 0 to 1 across and down.

    The mapping is smooth, so it is worked out on a coarse grid with a margin and interpolated.
    """
    cells = (size[0] // _CELL + 3, size[1] // _CELL + 3)
    padded = (cells[0] * _CELL, cells[1] * _CELL)
    in_region = transform(scaling(size, region.size), pixel_grid(padded, cells) - _CELL)
    coarse = (rig.project(in_region + np.array(region[:2])) + 0.5) / rig.aux_size
    fine = cv2.resize(np.nan_to_num(coarse, nan=-1e6).astype(np.float32), padded)
    return Box(_CELL, _CELL, *size).crop(fine)
