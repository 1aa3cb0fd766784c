"""Image and CompressedImage messages, from rclpy or rosbags, to arrays.

A result may be a view of the message's own data. Anything unusable raises `UnusableFrame`.
"""

from typing import Any

import cv2
import numpy as np

from ..core.errors import UnusableFrame
from ..core.units import SECOND
from .compressed import decompress
from .encodings import ENCODINGS, Encoding, encoding_of, to_8_bits
from .geometry import check_size, size_text
from .thermal import crop_telemetry, stacked_counts, thermal_plane
from .zstd_transport import unpack_zstd


def decode_rgb(message: Any, bit_depth: int = 16) -> np.ndarray:
    """HxWx3 uint8. `bit_depth` says how many bits of a 16-bit encoding the camera fills."""
    pixels, encoding = stored_pixels(message, "rgb8")
    if pixels.dtype == np.float32:
        raise UnusableFrame(f"'{encoding}' is not a colour image. Is this the RGB camera's topic?")
    if pixels.dtype == np.uint16:
        pixels = to_8_bits(pixels, bit_depth)
    return _to_rgb(pixels, encoding)


def decode_thermal(message: Any) -> np.ndarray:
    """HxW uint8, uint16 or float32 in the camera's own units, without telemetry rows."""
    pixels, encoding = stored_pixels(message)
    original = getattr(message, "format", "").partition(";")[0].strip()
    if pixels.dtype == np.uint8 and original in ("mono16", "16UC1"):
        raise UnusableFrame(
            f"JPEG transport has cut this {original} thermal image to its top 8 bits, which hold "
            "only a few greys. Use the raw topic, or set the transport's format to png."
        )
    if (counts := stacked_counts(pixels)) is not None:
        return counts
    if not ENCODINGS[encoding].is_plane:
        pixels = thermal_plane(_to_rgb(pixels, encoding))
    return crop_telemetry(pixels)


def decode_depth(message: Any) -> np.ndarray:
    """HxW uint16 millimetres or float32 metres (REP 118), with invalid values left in."""
    pixels, encoding = stored_pixels(message)
    # REP 118 gives signed integers no unit, although cv_bridge could read them.
    sent = getattr(message, "encoding", encoding)
    if not ENCODINGS[encoding].is_plane or pixels.dtype == np.uint8 or "SC" in sent:
        raise UnusableFrame(
            f"Depth must be 16UC1 or mono16 millimetres or 32FC1 metres, not '{sent}'. "
            "To compress depth, use the compressedDepth transport."
        )
    return pixels


_DECODERS = {"thermal": decode_thermal, "depth": decode_depth}


def decode_aux(message: Any, modality: str) -> np.ndarray:
    """The second sensor's message, for a `modality` of thermal or depth."""
    return _DECODERS[modality](message)


def stamp_ns_of(message: Any) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def decode_labels(message: Any) -> np.ndarray:
    """HxW uint8 class ids."""
    pixels, encoding = stored_pixels(message)
    if not ENCODINGS[encoding].is_plane or pixels.dtype != np.uint8:
        raise UnusableFrame(f"Labels must be mono8 class ids, not '{encoding}'.")
    if "jp" in getattr(message, "format", "").lower():
        raise UnusableFrame(
            "Labels cannot be JPEG, which changes their ids. Use PNG or raw images."
        )
    return pixels


def stored_pixels(message: Any, bridge_to: str = "32FC1") -> tuple[np.ndarray, str]:
    """The pixels before any conversion, and their name in `ENCODINGS`.

    cv_bridge, where it is installed, turns an encoding outside that table into `bridge_to`.
    """
    if getattr(message, "format", None) == "zstd":
        message = unpack_zstd(bytes(message.data))
    if hasattr(message, "format"):
        return decompress(message.format, bytes(message.data))
    check_size((message.width, message.height))
    if message.encoding not in ENCODINGS:
        return _bridged(message, bridge_to), bridge_to
    return _unpack(message, ENCODINGS[message.encoding]), message.encoding


def _unpack(message: Any, encoding: Encoding) -> np.ndarray:
    width, height, step = message.width, message.height, message.step
    what = f"The {size_text((width, height))} {message.encoding} image"
    if width % encoding.block[0] or height % encoding.block[1]:
        raise UnusableFrame(f"{what} has an odd side, which its encoding does not allow.")
    native = np.dtype(encoding.dtype)
    rows, row_bytes = (
        int(height * encoding.rows_per_line),
        width * encoding.channels * native.itemsize,
    )
    data = np.frombuffer(message.data, np.uint8)
    if (step, data.size) == (row_bytes * encoding.rows_per_line, rows * row_bytes):
        step = row_bytes  # Some drivers count a planar format's chroma into its step.
    if step < row_bytes:
        raise UnusableFrame(f"{what} has a step of {step} bytes, but a row takes {row_bytes}.")
    if data.size < rows * step:
        raise UnusableFrame(f"{what} is truncated: it holds {data.size} of {rows * step} bytes.")
    lines = data[: rows * step].reshape(rows, step)
    if encoding.rows_per_line == 3:  # A row of full-size chroma takes two steps.
        chroma = lines[height:].reshape(height, step, 2)
        return np.dstack([lines[:height, :width], chroma[:, :width]])
    packed = np.ascontiguousarray(lines[:, :row_bytes])
    pixels = packed.view(native.newbyteorder(">" if message.is_bigendian else "<"))
    pixels = np.require(pixels, native, "A")
    return pixels if encoding.channels == 1 else pixels.reshape(rows, width, -1)


def _to_rgb(pixels: np.ndarray, encoding: str) -> np.ndarray:
    conversion = ENCODINGS[encoding].to_rgb
    if callable(conversion):
        return conversion(pixels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _bridged(message: Any, encoding: str) -> np.ndarray:
    unsupported = (
        f"The encoding '{message.encoding}' is not supported. "
        f"Set the driver to one of: {', '.join(ENCODINGS)}."
    )
    # ROS builds cv_bridge for numpy 1, and beside numpy 2 its colour conversion ends the process.
    if encoding == "rgb8" and not np.__version__.startswith("1."):
        raise UnusableFrame(unsupported)
    try:
        from cv_bridge import CvBridge

        if encoding == "rgb8":
            return CvBridge().imgmsg_to_cv2(message, encoding)
        plane = CvBridge().imgmsg_to_cv2(message, "passthrough")
        return plane.astype(np.float32).reshape(message.height, message.width)
    except Exception as error:  # cv_bridge is absent, or fails with one of many error types
        raise UnusableFrame(unsupported) from error


def image_fields(pixels: np.ndarray, encoding: str | None = None) -> dict[str, Any]:
    """An Image's fields but for its header, with no row padding. `data` is a uint8 array."""
    pixels = np.ascontiguousarray(pixels)
    return {
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": encoding or encoding_of(pixels),
        "is_bigendian": 0,
        "step": pixels[0].nbytes,
        "data": pixels.view(np.uint8).ravel(),
    }
