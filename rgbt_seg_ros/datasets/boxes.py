"""Boxes in place of masks, as YOLO files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..sensors.geometry import Box, Size


@dataclass(frozen=True)
class Boxes:
    """One frame's boxes."""

    complete: tuple[int, ...]
    """The classes of which every instance has a box."""
    items: tuple[tuple[int, Box], ...]
    """Each class id with its box, in the RGB image's pixels."""


def box_folders(classes: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    """`boxes/` marks every class, and `person_boxes/` people alone."""
    alone = {f"{name}_boxes": (index,) for index, name in enumerate(classes)}
    return {"boxes": tuple(range(len(classes))), **alone}


def read_boxes(path: Path, complete: tuple[int, ...], class_count: int, size: Size) -> Boxes:
    """A line is a class id, then the centre and the size as shares of the image."""
    items = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            label, *centre, width, height = map(float, line.split())
            fits = len(centre) == 2 and all(0 <= v <= 1.001 for v in (*centre, width, height))
        except ValueError:
            fits = False
        if not fits or label not in range(class_count):
            raise UserError(
                f"Line {number} of {path} must be a class id under {class_count}, then a box's "
                "centre and size from 0 to 1."
            )
        half = np.array((width, height)) / 2
        low, high = (np.rint((centre + way * half).clip(0, 1) * size) for way in (-1, 1))
        items.append((int(label), Box(*map(int, low), *map(int, np.maximum(high - low, 1)))))
    return Boxes(complete, tuple(items))
