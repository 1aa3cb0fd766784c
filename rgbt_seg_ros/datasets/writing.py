"""Writes frames in the project's own layout."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from ..core.files import writing
from ..core.labels import NO_LABEL
from ..models.card import ModelCard
from ..sensors.geometry import Size
from ..sensors.image_files import images_by_stem, read_aux, read_rgb, write_image
from .dataset import Frame
from .own import DESCRIPTION


def describe(root: Path, card: ModelCard, origin: str) -> None:
    palette = [list(colour) for colour in card.palette]
    write_description(root, card.modality, card.classes, palette=palette, origin=origin)


def write_description(root: Path, modality: str, classes: Sequence[str], **more: object) -> None:
    description = {"modality": modality, "classes": list(classes), **more}
    text = yaml.safe_dump(description, sort_keys=False, default_flow_style=None)
    (root / DESCRIPTION).write_text(text)


def stored_size(rgb: Size, aux: Size, model_input: Size) -> Size:
    """For the registered second sensor: as fine as it or the model is, but no finer than RGB."""
    scale = min(1.0, max(*aux, *model_input) / max(rgb))
    return max(1, round(rgb[0] * scale)), max(1, round(rgb[1] * scale))


def write_pair(split: Path, name: str, rgb: np.ndarray, aux: np.ndarray, modality: str) -> None:
    """`aux` is registered, and keeps the camera's own units, since training normalises it."""
    write_image(split / "rgb" / f"{name}.png", rgb)
    if aux.dtype.kind != "f":
        write_image(split / modality / f"{name}.png", aux)
        return
    # OpenCV would store floats uncompressed.
    path, content = split / modality / f"{name}.tiff", BytesIO()
    Image.fromarray(aux.astype(np.float32)).save(content, "tiff", compression="tiff_adobe_deflate")
    path.parent.mkdir(exist_ok=True)
    with writing(path):
        path.write_bytes(content.getvalue())


def written_pairs(root: Path, modality: str) -> Iterator[tuple[Path, str, Callable[[], Frame]]]:
    """What `write_pair` wrote: each frame's split folder and name, and its reader, less labels."""
    for split in sorted(folder.parent for folder in root.glob("*/rgb")):
        second = images_by_stem(split / modality)
        for name, rgb in images_by_stem(split / "rgb").items():
            yield split, name, partial(_read_pair, rgb, second[name], modality)


def _read_pair(rgb_path: Path, aux_path: Path, modality: str) -> Frame:
    rgb = read_rgb(rgb_path)
    return Frame(rgb, read_aux(aux_path, modality), np.full(rgb.shape[:2], NO_LABEL, np.uint8))
