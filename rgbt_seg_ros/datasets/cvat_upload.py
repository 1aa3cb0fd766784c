"""What CVAT takes to make a task: the labels, the pictures, and masks to start from."""

import json
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np

from ..core.labels import NO_LABEL, default_palette, has_background
from ..sensors.image_files import encode_image
from .cvat import MASKS
from .labelmap import LABELMAP

_IGNORE_COLOUR = 224, 224, 192
_MOST_OBJECTS = 255


def write_upload(
    folder: Path,
    classes: tuple[str, ...],
    modality: str,
    frames: Iterable[tuple[str, np.ndarray, np.ndarray, np.ndarray]],
) -> None:
    """Each frame is its name, RGB, the second sensor's 8-bit preview, and labels."""
    # What is left unpainted in CVAT is its `background`, which it exports as black.
    first = int(has_background(classes))
    named = ("background", *classes[first:])
    colours = dict(zip(named, default_palette(named), strict=True)) | {"ignore": _IGNORE_COLOUR}
    table = np.zeros((256, 3), np.uint8)
    table[first : len(classes)], table[NO_LABEL] = default_palette(named)[1:], _IGNORE_COLOUR
    labels = [
        {"name": name, "color": f"#{bytes(colour).hex()}", "type": "any", "attributes": []}
        for name, colour in colours.items()
    ]
    folder.mkdir()
    (folder / "labels.json").write_text(json.dumps(labels, indent=1))
    with (
        ZipFile(folder / "rgb.zip", "w") as on_rgb,
        ZipFile(folder / f"{modality}.zip", "w") as on_aux,
        ZipFile(folder / "masks.zip", "w") as masks,
    ):
        names = []
        for name, rgb, preview, ids in frames:
            names.append(name)
            first_picture, second = (encode_image(each, ".jpg", 92) for each in (rgb, preview))
            _add_picture(on_rgb, name, first_picture, modality, second)
            _add_picture(on_aux, name, second, "rgb", first_picture)
            objects = _voc_colours()[_objects(ids, first)]
            masks.writestr(f"{MASKS}/{name}.png", encode_image(table[ids], ".png"))
            masks.writestr(f"SegmentationObject/{name}.png", encode_image(objects, ".png"))
        masks.writestr("ImageSets/Segmentation/default.txt", "".join(f"{n}\n" for n in names))
        lines = (f"{name}:{','.join(map(str, colour))}::\n" for name, colour in colours.items())
        masks.writestr(LABELMAP, "".join(lines))


def _add_picture(archive: ZipFile, name: str, picture: bytes, other: str, beside: bytes) -> None:
    """CVAT shows a related image beside the one that is drawn on."""
    archive.writestr(f"{name}.jpg", picture)
    archive.writestr(f"related_images/{name}_jpg/{other}.jpg", beside)


def _objects(ids: np.ndarray, first: int) -> np.ndarray:
    """Each connected patch is an object to edit or delete; or each class, if there are too many."""
    painted = [label for label in np.unique(ids) if label >= first]
    patches, classes, total = np.zeros(ids.shape, np.int32), np.zeros_like(ids), 0
    for number, label in enumerate(painted, 1):
        where = ids == label
        count, own = cv2.connectedComponents(where.view(np.uint8))
        patches[where], classes[where], total = own[where] + total, number, total + count - 1
    return patches if total <= _MOST_OBJECTS else classes


def _voc_colours() -> np.ndarray:
    """Pascal VOC deals a number's bits out to red, green and blue in turn, from the top down."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    return (bits << np.array([[7], [6], [5]])).sum(1).astype(np.uint8)
