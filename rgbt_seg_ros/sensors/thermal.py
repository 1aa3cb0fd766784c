"""What thermal cameras add to a picture: colour palettes and telemetry rows."""

import numpy as np

from ..core.errors import UnusableFrame
from .geometry import size_of

_TELEMETRY_ROWS = {(640, 514): 2, (320, 258): 2, (160, 122): 2, (80, 63): 3}
"""By image size: FLIR's Boson 640 and 320, and Lepton 3 and 2."""

_CHROMA_OF_GREY = 12
"""JPEG and YUV transport leave grey this far from neutral."""
_COLOURED_SHARE = 0.02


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


def crop_telemetry(thermal: np.ndarray) -> np.ndarray:
    """Without the rows of telemetry, which cameras put either above or below the picture."""
    rows = _TELEMETRY_ROWS.get(size_of(thermal))
    if rows is None:
        return thermal
    top, bottom = (
        np.abs(end[:rows].astype(np.float32) - end[rows]).mean() for end in (thermal, thermal[::-1])
    )
    return thermal[rows:] if top > bottom else thermal[:-rows]
