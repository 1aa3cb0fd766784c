"""The `zstd` transport: an Image's fields, then its compressed bytes."""

import struct
import sys
import zlib
from dataclasses import dataclass

from ..core.errors import UnusableFrame
from .geometry import check_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_FIELDS = struct.Struct("<IIBII")
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_MOST_BYTES_A_PIXEL, _MOST_PADDING = 8, 4096


@dataclass(frozen=True)
class RawImage:
    height: int
    width: int
    is_bigendian: int
    step: int
    encoding: str
    data: bytes


def unpack_zstd(data: bytes) -> RawImage:
    try:
        height, width, is_bigendian, step, name_length = _FIELDS.unpack_from(data)
        check_size((width, height))
        end = _FIELDS.size + name_length
        encoding, packed = data[_FIELDS.size : end].decode(), data[end:]
        # Despite its name, the plugin as Jazzy has it writes gzip.
        is_zstd = packed.startswith(ZSTD_MAGIC)
        stream = zstd.ZstdDecompressor() if is_zstd else zlib.decompressobj(_GZIP_OR_ZLIB)
        pixels = stream.decompress(packed, height * (width * _MOST_BYTES_A_PIXEL + _MOST_PADDING))
        if not stream.eof:
            raise EOFError
    except (struct.error, UnicodeDecodeError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise UnusableFrame("The 'zstd' image is truncated or damaged.") from error
    return RawImage(height, width, is_bigendian, step, encoding, pixels)
