"""The `compressed` and `compressedDepth` transports."""

import re
import struct
from io import BytesIO

import numpy as np

from ..core.errors import UnusableFrame
from .encodings import BY_CHANNELS, ENCODINGS
from .file_formats import JPEG_START, PNG_SIGNATURE, NotAnImage, decode_pixels, read_header
from .rvl import decode_rvl

VIDEO_CODECS = {"h264": r"264|\bavc", "hevc": r"265|hevc", "av1": r"av1", "vp9": r"vp9"}
"""FFmpeg's names, and what a message may call each, be it by an encoder such as `h264_nvenc`."""

_DEPTH_HEADER = struct.Struct("<iff")


def video_codec(name: str) -> str | None:
    return next((c for c, words in VIDEO_CODECS.items() if re.search(words, name.lower())), None)


def decompress(image_format: str, data: bytes) -> tuple[np.ndarray, str]:
    """A CompressedImage's pixels, and their encoding."""
    if not data:
        raise UnusableFrame("The compressed image is empty.")
    if video_codec(image_format):
        raise UnusableFrame(
            f"'{image_format}' is video, which is read only from bags. Decode it to images first."
        )
    original, _, transport = (part.strip() for part in image_format.partition(";"))
    if "compressedDepth" in transport:
        return _decompress_depth(original, transport, data)
    pixels = _decode_file(data, image_format)
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    is_mosaic = original.startswith("bayer") and channels == 1
    if is_mosaic and data.startswith(JPEG_START):
        raise UnusableFrame(
            f"JPEG transport has destroyed the colours of this {original} mosaic. "
            "Use the raw topic, set the transport's format to png, or demosaic before compressing."
        )
    # The last word names the stored order. With none, the channels lie as they did in the Image.
    last_word = transport.rpartition(" ")[2]
    stored = original if is_mosaic or last_word == "compressed" else last_word
    if pixels.dtype == np.float32 and channels == 1:
        return pixels, "32FC1"
    for candidate in (stored.rstrip("0123456789"), BY_CHANNELS.get(channels)):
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
    is_png = transport.endswith("png") or payload.startswith(PNG_SIGNATURE)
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
    try:
        read_header(BytesIO(data), ("JPEG", "PNG"))
        return decode_pixels(data)
    except NotAnImage as error:
        raise UnusableFrame(
            f"The '{image_format}' image is truncated or damaged, or is not JPEG, PNG or TIFF."
        ) from error
