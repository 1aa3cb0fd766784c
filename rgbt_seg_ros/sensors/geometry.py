"""Sizes, resizing, and where a frame lies in a network's input.

Everywhere, a pixel's centre has whole-number coordinates, as in OpenCV and CameraInfo.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ..core.errors import UnusableFrame

Size = tuple[int, int]
"""Width and height."""

ArrayPair = tuple[np.ndarray, np.ndarray]
"""`rgb` and `aux`, or labels and confidence."""

MAX_SIDE = 8192


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        return self.width, self.height

    def crop(self, image: np.ndarray) -> np.ndarray:
        return image[self.y : self.y + self.height, self.x : self.x + self.width]

    def pad(self, image: np.ndarray, size: Size, fill: int = 0) -> np.ndarray:
        """`image` at this box's place on a canvas of `size`."""
        if size == self.size:
            return image
        right, bottom = size[0] - self.x - self.width, size[1] - self.y - self.height
        return cv2.copyMakeBorder(
            image, self.y, bottom, self.x, right, cv2.BORDER_CONSTANT, value=(fill,) * 4
        )


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def size_text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def check_size(size: Size) -> None:
    if min(size) < 1:
        raise UnusableFrame(f"The image is empty ({size_text(size)}).")
    if max(size) > MAX_SIDE:
        raise UnusableFrame(
            f"The image is {size_text(size)}; the limit is {MAX_SIDE} pixels a side."
        )


def same_aspect(first: Size, second: Size) -> bool:
    """Whether one is the other resized, give or take the rounding of a side."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)


def within(size: Size, longest_side: int) -> Size:
    """Shrunk to fit, and never enlarged."""
    scale = min(1, longest_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def scaling(source: Size, target: Size) -> np.ndarray:
    """The homography of a plain resize."""
    x, y = target[0] / source[0], target[1] / source[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def transform(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (... x 2) through a homography; NaN for those that land behind the camera."""
    moved = points @ homography[:, :2].T + homography[:, 2]
    return moved[..., :2] / np.where(moved[..., 2:] > 0, moved[..., 2:], np.nan)


def pixel_grid(size: Size, counts: Size) -> np.ndarray:
    """Rows x columns x 2: the centres of `counts` equal cells that cover an image of `size`."""
    cells = np.stack(np.meshgrid(np.arange(counts[0]), np.arange(counts[1])), axis=-1)
    return transform(scaling(counts, size), cells)


def resize(image: np.ndarray, size: Size, nearest: bool = False) -> np.ndarray:
    """With no shift and no aliasing. An image that has the size already is returned as it is."""
    if size_of(image) == size:
        return image
    if nearest:
        return _pick(image, Box(0, 0, *size_of(image)), size_of(image), size)
    # Halving averages four pixels, and is many times faster than INTER_AREA at any other ratio.
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)


@dataclass(frozen=True)
class Letterbox:
    """A region of the RGB frame, scaled to fit the middle of the network's input."""

    frame_size: Size
    region: Box
    input_size: Size
    box: Box

    @staticmethod
    @lru_cache(maxsize=16)
    def fit(frame_size: Size, input_size: Size, roi: Box | None = None) -> "Letterbox":
        region = roi or Box(0, 0, *frame_size)
        if region.x + region.width > frame_size[0] or region.y + region.height > frame_size[1]:
            raise UnusableFrame(
                f"The region of interest (x, y, width, height = {list(region)}) "
                f"reaches outside the {size_text(frame_size)} RGB frame."
            )
        scale = min(input_size[0] / region.width, input_size[1] / region.height)
        width, height = (max(1, round(side * scale)) for side in region.size)
        box = Box((input_size[0] - width) // 2, (input_size[1] - height) // 2, width, height)
        return Letterbox(frame_size, region, input_size, box)

    def to_input(self, frame: np.ndarray) -> np.ndarray:
        return self.box.pad(resize(self.region.crop(frame), self.box.size), self.input_size)

    def to_frame(self, output: np.ndarray, fill: int) -> np.ndarray:
        """A new frame-sized plane from an output that covers the input at any resolution."""
        region = _pick(output, self.box, self.input_size, self.region.size)
        return self.region.pad(region, self.frame_size, fill)


def _pick(image: np.ndarray, box: Box, extent: Size, size: Size) -> np.ndarray:
    """The nearest pixels to a grid of `size` over `box`, where the whole image spans `extent`."""
    columns = _nearest(box.x, box.width, extent[0], image.shape[1], size[0])
    rows = _nearest(box.y, box.height, extent[1], image.shape[0], size[1])
    return image.take(columns, axis=1, mode="clip").take(rows, axis=0, mode="clip")


@lru_cache(maxsize=32)
def _nearest(start: int, length: int, extent: int, pixels: int, count: int) -> np.ndarray:
    centres = start + (np.arange(count) + 0.5) * (length / count)
    return (centres * (pixels / extent)).astype(np.intp)
