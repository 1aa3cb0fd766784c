"""The second camera's image, moved to where the RGB camera sees the same things."""

from functools import lru_cache

import cv2
import numpy as np

from .geometry import Box, Size, resize, size_of
from .rig import Rig

_OUTSIDE = -16


def warp(image: np.ndarray, rig: Rig, region: Box, size: Size, nearest: bool = False) -> np.ndarray:
    """What `image` shows of a region of the RGB frame, at `size`; 0 outside the overlap."""
    source_size, points = _plan(rig, region, size)
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(resize(image, source_size, nearest), points, None, interpolation)  # type: ignore[call-overload]


def stretch(
    image: np.ndarray, frame_size: Size, region: Box, size: Size, nearest: bool = False
) -> np.ndarray:
    """As `warp`, for an image that shows the same view as the whole RGB frame."""
    if size_of(image) == frame_size or region.size == frame_size:
        return resize(image if region.size == frame_size else region.crop(image), size, nearest)
    return warp(image, _same_view(frame_size, size_of(image)), region, size, nearest)


def blend(rgb: np.ndarray, registered: np.ndarray) -> np.ndarray:
    """RGB in green and the second sensor in magenta: misplaced edges show as coloured fringes."""
    grey = cv2.equalizeHist(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    return cv2.merge([registered, grey, registered])


@lru_cache(maxsize=4)
def _same_view(frame_size: Size, aux_size: Size) -> Rig:
    return Rig.same_view(frame_size, aux_size)


@lru_cache(maxsize=6)
def _plan(rig: Rig, region: Box, size: Size) -> tuple[Size, np.ndarray]:
    """The size to shrink the source to, so that it does not alias, and where to sample it."""
    xs = region.x + (np.arange(size[0]) + 0.5) * (region.width / size[0]) - 0.5
    ys = region.y + (np.arange(size[1]) + 0.5) * (region.height / size[1]) - 0.5
    grid = np.stack(np.meshgrid(xs.astype(np.float32), ys.astype(np.float32)), axis=-1)
    shares = (rig.project(grid) + 0.5) / rig.aux_size
    inside = ((shares >= 0) & (shares <= 1)).all(axis=-1)
    steps = np.abs(np.diff(shares, axis=1))[inside[:, 1:] & inside[:, :-1]] * rig.aux_size
    shrink = max(1, int(steps.max(axis=-1).mean() / 2 + 0.5)) if steps.size else 1
    width, height = (max(1, side // shrink) for side in rig.aux_size)
    # Clipped, so that the rim is not mixed with the zeros outside and taken for something cold.
    points = np.clip(shares * (width, height) - 0.5, 0, (width - 1, height - 1))
    points[~inside] = _OUTSIDE
    return (width, height), points.astype(np.float32)
