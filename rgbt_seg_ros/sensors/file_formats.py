"""An image file's bytes to pixels, whether they come from a disk or from a message."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from ..core.errors import UnusableFrame
from .geometry import MAX_SIDE, Size, check_size

PNG_SIGNATURE, JPEG_START = b"\x89PNG", b"\xff\xd8"
_PNG_END, _JPEG_END = b"IEND", b"\xff\xd9"
_BIG_TIFF = 43
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
"""By EXIF orientation: whether to transpose, and then the steps down and across."""


class NotAnImage(UnusableFrame):
    """The bytes are cut short, damaged, or of no known format."""


@dataclass(frozen=True)
class Header:
    size: Size
    orientation: int | None = None
    """EXIF's, where it is still to be applied. OpenCV applies a TIFF's own."""

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """As a viewer shows them."""
        if self.orientation not in _TURNS:
            return pixels
        transpose, down, across = _TURNS[self.orientation]
        turned = pixels.swapaxes(0, 1) if transpose else pixels
        return np.ascontiguousarray(turned[::down, ::across])


def read_header(file: BinaryIO, formats: tuple[str, ...] | None = None) -> Header:
    """Reads no pixels, so that a huge image is refused before it is decoded."""
    start = file.read(4)
    file.seek(0)
    try:
        is_tiff = start in TiffImagePlugin.PREFIXES
        header = _tiff_header(file, start) if is_tiff else _other_header(file, formats)
    except Image.DecompressionBombError as error:
        raise UnusableFrame(f"The image is over the limit of {MAX_SIDE} pixels a side.") from error
    except (OSError, ValueError, SyntaxError, KeyError, TypeError, struct.error) as error:
        raise NotAnImage("It is damaged, or is not an image.") from error
    check_size(header.size)
    return header


def decode_pixels(content: bytes) -> np.ndarray:
    """As they are stored, with colour in OpenCV's BGR order. Call `read_header` first."""
    pixels = None
    with suppress(cv2.error):
        if not _is_cut_short(content):
            pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise NotAnImage("It is damaged, or is not an image.")
    return pixels


def _tiff_header(file: BinaryIO, start: bytes) -> Header:
    """From the tags alone: Pillow opens no TIFF that it could not decode, such as float64."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if _BIG_TIFF in start else 8))
    file.seek(tags.next)
    tags.load(file)
    return Header((int(tags[TiffImagePlugin.IMAGEWIDTH]), int(tags[TiffImagePlugin.IMAGELENGTH])))


def _other_header(file: BinaryIO, formats: tuple[str, ...] | None) -> Header:
    with Image.open(file, formats=formats) as image:
        orientation = None
        with suppress(SyntaxError, ValueError, struct.error):  # Viewers pass over broken EXIF too.
            # PNG's own `getexif` would decode the whole image first.
            orientation = Image.Image.getexif(image).get(_ORIENTATION_TAG)
        return Header(image.size, orientation)


def _is_cut_short(data: bytes) -> bool:
    """OpenCV may fill the rest of a JPEG with grey, and libpng would print a line a frame."""
    if data.startswith(JPEG_START):
        # Past the header, since a thumbnail has an end of its own, and cameras append data.
        with Image.open(stream := BytesIO(data)):
            return data.find(_JPEG_END, stream.tell()) < 0
    return data.startswith(PNG_SIGNATURE) and data.rfind(_PNG_END) < 0
