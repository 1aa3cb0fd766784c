"""Keeps masks that a model made apart from labels that a person has corrected.

`extract` writes each mask twice: to `labels/`, to be edited, and to `model_labelled/` beside it.
While the two hold the same pixels, the frame has no ground truth.
"""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..sensors.image_files import images_by_stem, read_labels

MODEL_LABELLED = "model_labelled"

Reader = Callable[[Path], np.ndarray]

log = logging.getLogger(__name__)


def uncorrected(folder: Path, labels: Mapping[str, Path], read: Reader = read_labels) -> set[str]:
    """The frames of the label folder `folder` that are still as the model made them."""
    copies = folder.resolve().parent / MODEL_LABELLED
    if not copies.is_dir():
        return set()
    names = {
        name
        for name, copy in images_by_stem(copies).items()
        if name not in labels or _same_pixels(labels[name], copy, read)
    }
    advice = f"Correct them, or accept one as it is by deleting its copy in {copies}."
    if names and names >= labels.keys():
        raise UserError(f"All masks in {folder} are model-labelled and uncorrected. {advice}")
    if names:
        log.warning("Left out %d model-labelled masks in %s. %s", len(names), folder, advice)
    return names


def changed(folder: Path, labels: Mapping[str, Path], read: Reader) -> dict[str, Path]:
    """Those of `labels` that differ from what the model made for the label folder `folder`."""
    copies = folder.resolve().parent / MODEL_LABELLED
    made = images_by_stem(copies) if copies.is_dir() else {}
    return {
        name: path
        for name, path in labels.items()
        if name not in made or not _same_pixels(path, made[name], read)
    }


def _same_pixels(labels: Path, copy: Path, read: Reader) -> bool:
    original = read_labels(copy)
    try:
        return np.array_equal(read(labels), original)
    except UserError:
        return False  # Reported with the other faults when the frame is read.
