"""What thermal cameras add to a picture: colour palettes, previews and telemetry rows."""

import numpy as np

from ..core.errors import UnusableFrame
from .geometry import size_of

_TELEMETRY_ROWS = {(640, 514): 2, (320, 258): 2, (160, 122): 2, (80, 63): 3}
"""By image size: FLIR's Boson 640 and 320, and Lepton 3 and 2."""

_CHROMA_OF_GREY = 12
"""JPEG and YUV transport leave grey this far from neutral."""
_COLOURED_SHARE = 0.02

_CORE_ASPECTS = (3 / 4, 4 / 5)
_MOST_ROWS_BETWEEN = 2
_NEUTRAL_CHROMA = 128


def thermal_plane(image: np.ndarray) -> np.ndarray:
    """One plane, from grey in any number of channels. A false-colour palette is refused."""
    if image.ndim == 2:
        return image
    if image.shape[2] == 1:
        return image[..., 0]
    step = max(1, image.shape[0] // 60)
    first, green, last = (image[::step, ::step, c].astype(np.float32) for c in range(3))
    chroma = np.maximum(np.abs(first - green), np.abs(last - green))
    if (chroma > _CHROMA_OF_GREY).mean() > _COLOURED_SHARE:
        raise UnusableFrame(
            "The thermal image is in colour, and a false-colour palette cannot be read as heat. "
            "Set the camera to white-hot grey, or better, use its raw 16-bit output."
        )
    return np.ascontiguousarray(image[..., 1])


def stacked_counts(pixels: np.ndarray) -> np.ndarray | None:
    """The 16-bit half of a frame in which a USB core stacks a YUYV preview and its raw counts.

    Drivers pass such a frame on as YUYV or as mono16. None for any other frame.
    """
    height, width = pixels.shape[:2]
    sides = (round(width * aspect) for aspect in _CORE_ASPECTS)
    rows = next((side for side in sides if 0 <= height - 2 * side <= _MOST_ROWS_BETWEEN), 0)
    if not rows or width < 4 or pixels[0, 0].nbytes != 2:
        return None
    words = np.ascontiguousarray(pixels).view("<u2").reshape(height, width)
    for counts, preview in ((words[-rows:], words[:rows]), (words[:rows], words[-rows:])):
        if _are_counts(counts) and _is_yuyv(preview):
            return counts
    return None


def _is_yuyv(words: np.ndarray) -> bool:
    """Grey, whose chroma is neutral, or a palette, whose U and V differ as no neighbours do."""
    chroma = (words[::4] >> 8).astype(np.int16)
    is_grey = (chroma == _NEUTRAL_CHROMA).mean() > 0.99
    next_to, next_but_one = (np.abs(chroma[:, n:] - chroma[:, :-n]).mean() for n in (1, 2))
    return bool(is_grey or next_to > next_but_one + _CHROMA_OF_GREY)


def _are_counts(words: np.ndarray) -> bool:
    """In YUYV a word's high byte is U and V by turns. In counts it is smooth, and not neutral."""
    high = (words[::4] >> 8).astype(np.int16)
    is_coloured = np.abs(high - _NEUTRAL_CHROMA).mean() > _CHROMA_OF_GREY
    return bool(is_coloured and np.median(np.abs(np.diff(high, axis=1))) <= 1)


def crop_telemetry(thermal: np.ndarray) -> np.ndarray:
    """Without the rows of telemetry, which cameras put either above or below the picture."""
    rows = _TELEMETRY_ROWS.get(size_of(thermal))
    if rows is None:
        return thermal
    top, bottom = (
        np.abs(end[:rows].astype(np.float32) - end[rows]).mean() for end in (thermal, thermal[::-1])
    )
    return thermal[rows:] if top > bottom else thermal[:-rows]
