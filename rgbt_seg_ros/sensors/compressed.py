"""The `compressed` and `compressedDepth` transports."""

import struct
from contextlib import suppress
from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from ..core.errors import UnusableFrame
from .encodings import BY_CHANNELS, ENCODINGS
from .geometry import MAX_SIDE, check_size
from .rvl import decode_rvl

_DEPTH_HEADER = struct.Struct("<iff")
_PNG_SIGNATURE, _PNG_END = b"\x89PNG", b"IEND"
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


def decompress(image_format: str, data: bytes) -> tuple[np.ndarray, str]:
    """A CompressedImage's pixels, and their encoding."""
    if not data:
        raise UnusableFrame("The compressed image is empty.")
    original, _, transport = (part.strip() for part in image_format.partition(";"))
    if "compressedDepth" in transport:
        return _decompress_depth(original, transport, data)
    pixels = _decode_file(data, image_format)
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    # Colour is stored in the order that the last word names; a mosaic is stored as it is.
    stored = original if original.startswith("bayer") and channels == 1 else transport
    name = stored.rpartition(" ")[2].rstrip("0123456789")
    if pixels.dtype == np.float32 and channels == 1:
        return pixels, "32FC1"
    for candidate in (name, BY_CHANNELS.get(channels)):
        encoding = f"{candidate}{8 * pixels.itemsize}"
        known = ENCODINGS.get(encoding)
        if known and (known.dtype, known.channels) == (pixels.dtype.name, channels):
            return pixels, encoding
    raise UnusableFrame(f"Cannot use a compressed image of {channels} {pixels.dtype} channels.")


def _decompress_depth(encoding: str, transport: str, data: bytes) -> tuple[np.ndarray, str]:
    if len(data) <= _DEPTH_HEADER.size:
        raise UnusableFrame("The compressedDepth image is truncated.")
    payload = data[_DEPTH_HEADER.size :]
    # Older publishers name no codec, even when they use RVL.
    is_png = transport.endswith("png") or payload.startswith(_PNG_SIGNATURE)
    values = _decode_file(payload, transport) if is_png else decode_rvl(payload)
    if values.dtype != np.uint16 or values.ndim != 2:
        raise UnusableFrame("The compressedDepth image does not hold one 16-bit channel.")
    if encoding != "32FC1":
        return values, "16UC1"
    _, a, b = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        depth_m = np.float32(a) / (values.astype(np.float32) - np.float32(b))
    depth_m[values == 0] = np.nan
    return depth_m, encoding


def _decode_file(data: bytes, image_format: str) -> np.ndarray:
    damaged = f"The '{image_format}' image is truncated or damaged"
    try:
        # Pillow reads the header alone, so that a huge image is refused before it is decoded.
        size = Image.open(BytesIO(data), formats=("JPEG", "PNG", "TIFF")).size
    except Image.DecompressionBombError as error:
        raise UnusableFrame(f"The image is over the limit of {MAX_SIDE} pixels a side.") from error
    except (OSError, ValueError) as error:
        raise UnusableFrame(f"{damaged}, or is not JPEG, PNG or TIFF.") from error
    check_size(size)
    pixels = None
    with suppress(cv2.error):
        if not is_cut_short(data):
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise UnusableFrame(f"{damaged}.")
    return pixels


def is_cut_short(data: bytes) -> bool:
    """OpenCV may fill the rest of a JPEG with grey, and libpng would print a line a frame."""
    if data.startswith(_JPEG_START):
        # Past the header, since a thumbnail has an end of its own, and cameras append data.
        with Image.open(stream := BytesIO(data)):
            return data.find(_JPEG_END, stream.tell()) < 0
    return data.startswith(_PNG_SIGNATURE) and data.rfind(_PNG_END) < 0
