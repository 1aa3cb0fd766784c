"""Image files to arrays and back."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..core.errors import UserError
from ..core.files import check_file_size, writing
from .encodings import to_8_bits
from .file_formats import NotAnImage, decode_pixels, read_header
from .geometry import check_size, size_of
from .label_files import LabelCoding, as_ids, decode_mask, ids_of_pixels
from .thermal import crop_telemetry, stacked_counts, thermal_plane

MAX_IMAGE_MB = 600
"""Room for 8192 x 8192 pixels of eight bytes."""

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp", ".npy"}


def frame_name(stem: str) -> str:
    """macOS stores an accent apart from its letter, and other systems join the two."""
    return unicodedata.normalize("NFC", stem)


def images_by_stem(folder: Path) -> dict[str, Path]:
    """A folder's images, in name order, without hidden files."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        is_image = path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        if is_image and (first := found.setdefault(frame_name(path.stem), path)) != path:
            raise UserError(f"{first} and {path} have the same name; keep one.")
    return found


def read_image(path: Path) -> np.ndarray:
    """The pixels as a viewer shows them: uint8, uint16 or float32, with colour as BGR."""
    with _reading(path):
        image = _load_array(path) if path.suffix.lower() == ".npy" else _decode(path)
    if image.dtype in (np.uint8, np.uint16):
        return image
    # Wider integers stay integers, which for depth means millimetres.
    fits = image.dtype.kind != "f" and image.min() >= 0 and image.max() < 1 << 16
    return image.astype(np.uint16 if fits else np.float32, copy=False)


def read_rgb(path: Path) -> np.ndarray:
    image = read_image(path)
    if image.dtype == np.uint16:
        if 0 < image.max() < 1 << 12:
            raise UserError(f"{path} is 16-bit but uses 12 bits at most. Save it as 8-bit colour.")
        image = to_8_bits(image, 16)
    if image.dtype != np.uint8:
        raise UserError(f"{path} holds {image.dtype} values, not an 8-bit or 16-bit picture.")
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)


def read_thermal(path: Path) -> np.ndarray:
    """Greys, counts or temperatures. Of a file like MFNet's, the fourth channel."""
    image = read_image(path)
    if (counts := stacked_counts(image)) is not None:
        return counts
    with _reading(path):
        try:
            return crop_telemetry(thermal_plane(image))
        except UserError:
            if image.shape[2] == 4 and np.ptp(image[..., 3]):
                return cv2.extractChannel(image, 3)
            raise


def read_depth(path: Path, depth_scale: float | None = None) -> np.ndarray:
    """Depth as a `Segmenter` takes it. `depth_scale` is the metres in one stored unit."""
    image = _distances(read_image(path), path)
    if depth_scale is not None:
        return np.multiply(image, depth_scale, dtype=np.float32)
    if image.dtype == np.uint8:
        raise UserError(
            f"{path} is 8-bit, so its unit is unknown. Use 16-bit millimetres or float metres, "
            "or give the metres in one unit (`depth_scale` in dataset.yaml, or --depth-scale)."
        )
    return image


def read_aux(path: Path, modality: str, depth_scale: float | None = None) -> np.ndarray:
    """The second sensor's file, for a `modality` of thermal or depth."""
    readers = {"thermal": read_thermal, "depth": partial(read_depth, depth_scale=depth_scale)}
    return readers[modality](path)  # type: ignore[operator]


def read_labels(path: Path, coding: LabelCoding | None = None) -> np.ndarray:
    """Class ids as uint8. Only a dataset's `coding` gives colours a meaning."""
    coding = coding or LabelCoding()
    with _reading(path):
        if path.suffix.lower() == ".npy":
            return ids_of_pixels(_load_array(path), coding)
        return decode_mask(path.read_bytes(), coding)


def as_labels(ids: np.ndarray, source: object) -> np.ndarray:
    try:
        return as_ids(ids)
    except UserError as error:
        raise UserError(f"Cannot use {source}. {error}") from error


def encode_image(image: np.ndarray, suffix: str, jpeg_quality: int | None = None) -> bytes:
    """One plane, or an RGB image, in the format that `suffix` names."""
    stored = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    settings = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if jpeg_quality else []
    return cv2.imencode(suffix, stored, settings)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with writing(path):
            path.write_bytes(encode_image(image, path.suffix))
    except OSError:
        if path.is_file():
            path.unlink()  # Half a file, from a full disk, would pass for a result.
        raise


def _decode(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = read_header(file)
    return header.upright(decode_pixels(path.read_bytes()))


def _load_array(path: Path) -> np.ndarray:
    array = np.load(path, mmap_mode="r").squeeze()
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise UserError(f"It must hold one plane of numbers, not {array.dtype} {array.shape}.")
    check_size(size_of(array))
    return np.array(array, order="C")


def _distances(image: np.ndarray, path: Path) -> np.ndarray:
    if image.ndim == 2:
        return image
    if (image[..., 1:3] != image[..., :1]).any():
        raise UserError(f"{path} holds colours, not distances. Save one value a pixel.")
    return np.ascontiguousarray(image[..., 0])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if path.is_file():
        check_file_size(path, MAX_IMAGE_MB, "an image")
    try:
        yield
    except NotAnImage as error:
        raise UserError(f"Cannot read {path}: it is damaged, or is not an image.") from error
    except UserError as error:
        raise UserError(f"Cannot use {path}. {error}") from error
    except Image.DecompressionBombError as error:
        raise UserError(f"Cannot use {path}. The image is too large.") from error
    except (OSError, ValueError, SyntaxError, EOFError, cv2.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or is not an image"
        raise UserError(f"Cannot read {path}: {reason}.") from error
