"""The image encodings that we read, as a table."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.errors import UnusableFrame


@dataclass(frozen=True)
class Encoding:
    dtype: str
    channels: int
    to_rgb: int | Callable[[np.ndarray], np.ndarray] | None
    """OpenCV's conversion or our own, or None for pixels that are RGB already."""
    block: tuple[int, int] = (1, 1)
    """The width and height must be multiples of these."""
    rows_per_line: float = 1
    """Planar formats store their chroma in further rows."""

    @property
    def is_plane(self) -> bool:
        return self.to_rgb == cv2.COLOR_GRAY2RGB


_BT601 = np.array([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]])


def _yuv444_to_rgb(yuv: np.ndarray) -> np.ndarray:
    """With video's range of 16 to 235, which OpenCV applies only to subsampled formats."""
    return cv2.transform(yuv, np.column_stack([_BT601, -_BT601 @ (16, 128, 128)]))


_BY_DEPTH = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # ROS names a mosaic by its first row, and OpenCV by its second row from the second column.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
BY_CHANNELS = {1: "mono", 3: "bgr", 4: "bgra"}
"""What OpenCV means by an image with no named order."""

ENCODINGS = {
    f"{name}{bits}": Encoding(f"uint{bits}", channels, to_rgb)
    for name, (channels, to_rgb) in _BY_DEPTH.items()
    for bits in (8, 16)
}
ENCODINGS |= {
    f"{bits}UC{channels}": ENCODINGS[f"{name}{bits}"]
    for channels, name in BY_CHANNELS.items()
    for bits in (8, 16)
}
ENCODINGS |= {
    "32FC1": Encoding("float32", 1, cv2.COLOR_GRAY2RGB),
    "uyvy": Encoding("uint8", 2, cv2.COLOR_YUV2RGB_UYVY, (2, 1)),
    "yuyv": Encoding("uint8", 2, cv2.COLOR_YUV2RGB_YUY2, (2, 1)),
    "nv12": Encoding("uint8", 1, cv2.COLOR_YUV2RGB_NV12, (2, 2), 1.5),
    "nv21": Encoding("uint8", 1, cv2.COLOR_YUV2RGB_NV21, (2, 2), 1.5),
    "nv24": Encoding("uint8", 1, _yuv444_to_rgb, rows_per_line=3),
}
ENCODINGS |= {"yuv422": ENCODINGS["uyvy"], "yuv422_yuy2": ENCODINGS["yuyv"]}


def to_8_bits(pixels: np.ndarray, bit_depth: int) -> np.ndarray:
    """uint16 pixels whose lowest `bit_depth` bits are in use, scaled to uint8."""
    if not 8 <= bit_depth <= 16:
        raise UnusableFrame(f"The RGB bit depth must be between 8 and 16, not {bit_depth}.")
    if bit_depth < 16 and (needed := int(pixels.max()).bit_length()) > bit_depth:
        raise UnusableFrame(
            f"The RGB image holds {needed}-bit values, but its bit depth is set to {bit_depth}."
        )
    return cv2.convertScaleAbs(pixels, alpha=255 / (2**bit_depth - 1))


def encoding_of(pixels: np.ndarray) -> str:
    """The name under which an array is sent. Three channels are RGB."""
    return _SENT_AS[pixels.dtype.name, pixels.ndim]


_SENT_AS = {
    ("uint8", 3): "rgb8",
    ("uint8", 2): "mono8",
    ("uint16", 2): "16UC1",
    ("float32", 2): "32FC1",
}
