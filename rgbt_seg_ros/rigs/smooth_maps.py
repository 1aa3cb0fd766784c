"""A function of RGB pixels, for every pixel of an output, at a small part of the cost."""

from collections.abc import Callable

import cv2
import numpy as np

from ..sensors.geometry import Box, Size, pixel_grid, scaling, transform

_CELL = 8


def smooth_map(
    function: Callable[[np.ndarray], np.ndarray], region: Box, size: Size, part: Box | None = None
) -> np.ndarray:
    """The output shows `region` of the RGB frame at `size`; `part` of it may reach past its rim.

    The function is worked out on a coarse grid with a margin, and interpolated. Where it gives
    NaN, the result is far below zero.
    """
    part = part or Box(0, 0, *size)
    cells = (part.width // _CELL + 3, part.height // _CELL + 3)
    padded = (cells[0] * _CELL, cells[1] * _CELL)
    on_output = pixel_grid(padded, cells) - _CELL + np.array(part[:2])
    coarse = function(transform(scaling(size, region.size), on_output) + np.array(region[:2]))
    fine = cv2.resize(np.nan_to_num(coarse, nan=-1e6).astype(np.float32), padded)
    return Box(_CELL, _CELL, *part.size).crop(fine)
