"""Public datasets that ship as image folders. `docs/datasets.md` says where each fact is from."""

from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.labels import NO_LABEL
from ..sensors.image_files import read_depth, read_image, read_labels
from .folders import FolderLayout


def _names(words: str) -> tuple[str, ...]:
    return tuple(words.split())


MFNET_CLASSES = _names("unlabeled car person bike curve car_stop guardrail color_cone bump")
PST900_CLASSES = _names("background fire_extinguisher backpack hand_drill survivor")
FMB_CLASSES = _names(
    "background road sidewalk building traffic_light traffic_sign vegetation sky person car truck "
    "bus motorcycle bicycle pole"
)
NYU_CLASSES = _names(
    "wall floor cabinet bed chair sofa table door window bookshelf picture counter blinds desk "
    "shelves curtain dresser pillow mirror floor_mat clothes ceiling books refrigerator television "
    "paper towel shower_curtain box whiteboard person night_stand toilet sink lamp bathtub bag "
    "other_structure other_furniture other_prop"
)
SUN_CLASSES = NYU_CLASSES[:37]


def without_void(stored: np.ndarray) -> np.ndarray:
    """From uint8 ids that start at 1, with 0 for void, to ours."""
    return np.where((stored == 0) | (stored == NO_LABEL), NO_LABEL, stored - 1).astype(np.uint8)


def read_sun_depth(path: Path) -> np.ndarray:
    """Millimetres, which SUN RGB-D stores rotated left by three bits."""
    stored = _read_metric_depth(path)
    if stored.dtype != np.uint16:
        return stored
    # Unrotated, the low bits are noise; rotated, they are only set beyond eight metres.
    if np.count_nonzero(stored & 3) > 0.6 * np.count_nonzero(stored):
        raise UserError(f"{path} is not bit-rotated as SUN RGB-D's own depth files are.")
    return (stored >> 3) | (stored << 13)


def _read_metric_depth(path: Path) -> np.ndarray:
    try:
        return read_depth(path)
    except UserError:
        if read_image(path).dtype != np.uint8:
            raise
    raise UserError(f"{path} is an 8-bit picture with no unit. Use the owners' 16-bit depth.")


def _read_labels_from_one(path: Path) -> np.ndarray:
    return without_void(read_labels(path))


def _read_fourth_channel(path: Path) -> np.ndarray:
    image = read_image(path)
    if image.shape[2:] != (4,):
        raise UserError(f"{path} has no fourth channel, where MFNet keeps thermal.")
    return np.ascontiguousarray(image[..., 3])


def _in_splits(*folders: str) -> tuple[str, str, str]:
    rgb, aux, labels = (f"{{split}}/{folder}" for folder in folders)
    return rgb, aux, labels


FOLDER_LAYOUTS = (
    FolderLayout(
        "MFNet",
        "thermal",
        MFNET_CLASSES,
        ("images", "images", "labels"),
        _read_fourth_channel,
        signature="*.txt",
    ),
    FolderLayout(
        "FLIR's boxes",
        "thermal",
        _names("person car bike"),
        _in_splits("rgb", "thermal", "labels"),
        signature="{split}/person_boxes",
        annotation="boxes",
    ),
    FolderLayout("MSRS", "thermal", MFNET_CLASSES, _in_splits("vi", "ir", "Segmentation_labels")),
    FolderLayout(
        "PST900",
        "thermal",
        PST900_CLASSES,
        _in_splits("rgb", "thermal", "labels"),
        signature="*/thermal_raw",
    ),
    FolderLayout("FMB", "thermal", FMB_CLASSES, _in_splits("Visible", "Infrared", "Label")),
    FolderLayout(
        "NYUv2",
        "depth",
        NYU_CLASSES,
        ("RGB", "Depth", "Label"),
        _read_metric_depth,
        _read_labels_from_one,
    ),
    FolderLayout(
        "NYUv2",
        "depth",
        NYU_CLASSES,
        _in_splits("rgb", "depth", "labels_40"),
        _read_metric_depth,
        _read_labels_from_one,
    ),
    FolderLayout(
        "NYUv2",
        "depth",
        NYU_CLASSES,
        ("image/{split}", "depth/{split}", "seg40/{split}"),
        _read_metric_depth,
    ),
    FolderLayout(
        "SUN RGB-D",
        "depth",
        SUN_CLASSES,
        ("RGB", "Depth", "labels"),
        read_sun_depth,
        _read_labels_from_one,
    ),
)
