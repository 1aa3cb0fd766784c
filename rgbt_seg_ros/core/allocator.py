"""Stops glibc from handing each large buffer back to the kernel and faulting it in again."""

import ctypes
import platform

MMAP_THRESHOLD_BYTES, TRIM_THRESHOLD_BYTES = 32 << 20, 256 << 20

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory(trim_threshold_bytes: int = TRIM_THRESHOLD_BYTES) -> None:
    """Affects the whole process, so it is for our own programs and not for `Segmenter`."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        mallopt(_M_TRIM_THRESHOLD, trim_threshold_bytes)
