"""RVL, the lossless depth codec of compressedDepth (Wilson, 2017), in numpy.

The stream is a list of numbers: a count of zeros, a count of valid pixels, and each valid pixel's
zigzag-coded difference from the one before; then again. A number takes as many nibbles as it
needs, lowest first, each with three bits of value and a top bit for "more follows".
"""

import struct

import numpy as np

from ..core.errors import UnusableFrame
from .geometry import check_size

_SIZE = struct.Struct("<II")
_MAX_NIBBLES = 10
_DAMAGED = "The RVL depth image is truncated or damaged."


def decode_rvl(data: bytes) -> np.ndarray:
    """HxW uint16, from a width, a height and the stream."""
    if len(data) < _SIZE.size + 4:
        raise UnusableFrame(_DAMAGED)
    width, height = _SIZE.unpack_from(data)
    check_size((width, height))
    words = np.frombuffer(data, "<u4", (len(data) - _SIZE.size) // 4, _SIZE.size)
    numbers = _numbers(words)
    starts, end = _run_starts(numbers, width * height)

    counts = np.stack([starts, starts + 1], axis=1).ravel()
    is_difference = np.ones(end, bool)
    is_difference[counts] = False
    zigzag = numbers[:end][is_difference]
    differences = ((zigzag >> 1) ^ -(zigzag & 1)).astype(np.uint16)
    is_valid = np.repeat(np.tile([False, True], len(starts)), numbers[counts])
    depth = np.zeros(width * height, np.uint16)
    depth[is_valid] = np.cumsum(differences, dtype=np.uint16)
    return depth.reshape(height, width)


def _numbers(words: np.ndarray) -> np.ndarray:
    octets = words.byteswap().view(np.uint8)
    nibbles = np.empty(2 * octets.size, np.uint8)
    nibbles[0::2], nibbles[1::2] = octets >> 4, octets & 15
    lasts = np.flatnonzero(nibbles < 8)
    numbers = nibbles[lasts].astype(np.int32)
    # From each number's last nibble backwards; few numbers are long, so each pass is smaller.
    places = lasts - 1
    longer = np.flatnonzero((nibbles[places] >= 8) & (places >= 0))
    places = places[longer]
    for _ in range(_MAX_NIBBLES):
        if not longer.size:
            return numbers
        numbers[longer] = numbers[longer] << 3 | nibbles[places] & 7
        places -= 1
        goes_on = (nibbles[places] >= 8) & (places >= 0)
        longer, places = longer[goes_on], places[goes_on]
    raise UnusableFrame(_DAMAGED)


def _run_starts(numbers: np.ndarray, pixels: int) -> tuple[np.ndarray, int]:
    """Where each pair of counts lies among the numbers, and where the stream ends."""
    values, starts, place = numbers.data, [], 0
    while pixels > 0 and place + 2 <= len(values):
        starts.append(place)
        valid = values[place + 1]
        pixels -= values[place] + valid
        place += 2 + valid
    if pixels != 0 or place > len(values):
        raise UnusableFrame(_DAMAGED)
    return np.array(starts), place
