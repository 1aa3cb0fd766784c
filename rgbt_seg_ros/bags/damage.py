"""Tells a damaged file from a bug of ours.

On bad bytes the parsers raise whatever they run into, so the type of an error says nothing. Where
it was raised does.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from ..core.errors import UnusableFrame
from ..sensors.zstd_transport import zstd

_OURS = __name__.partition(".")[0]
_FROM_NATIVE_PARSERS = (
    *(sqlite3.DatabaseError, struct.error, zstd.ZstdError),
    *(EOFError, OSError, UnusableFrame),
)
"""Code in C leaves no frame of its own."""


class Damaged(UnusableFrame):
    """A file or a message cannot be parsed."""


@contextmanager
def parsing(text: str = "It is damaged.") -> Iterator[None]:
    """An error that a parser raises within the block becomes `Damaged`."""
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except Exception as error:
        *_, (raiser, _) = walk_tb(error.__traceback__)
        in_our_code = raiser.f_globals.get("__name__", "").startswith(_OURS)
        if in_our_code and not isinstance(error, _FROM_NATIVE_PARSERS):
            raise
        raise Damaged(text) from error
