"""Image files to arrays and back."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..errors import UserError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}


def images_by_stem(folder: Path) -> dict[str, Path]:
    """A folder's images, in name order, without hidden files."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        is_image = path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        if is_image and found.setdefault(path.stem, path) != path:
            raise UserError(f"{found[path.stem]} and {path} have the same name; keep one.")
    return found


def read_image(path: Path) -> np.ndarray:
    """The file's pixels as stored, with colour in OpenCV's BGR order."""
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise UserError(f"Cannot read {path} as an image.")
    return image


def read_rgb(path: Path) -> np.ndarray:
    image = read_image(path)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)


def read_thermal(path: Path) -> np.ndarray:
    image = read_image(path)
    return image if image.ndim == 2 else cv2.extractChannel(image, 1)


def read_depth(path: Path, depth_scale: float | None = None) -> np.ndarray:
    """Depth as a `Segmenter` takes it. `depth_scale` is the metres in one stored unit."""
    image = read_image(path)
    return image if depth_scale is None else image.astype(np.float32) * depth_scale


def read_labels(path: Path) -> np.ndarray:
    """Class ids. OpenCV would turn a palette PNG's ids into colours."""
    with Image.open(path) as image:
        return np.asarray(image)


def write_image(path: Path, image: np.ndarray) -> None:
    """Save one plane, or an RGB image, in the format that the suffix names."""
    stored = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, stored)[1].tobytes())
