"""The project's own layout: `dataset.yaml` beside `SPLIT/{rgb,thermal|depth,labels}/STEM.*`."""

from functools import partial
from pathlib import Path

from ..files import read_yaml
from ..models.card import default_palette
from ..sensors.image_files import images_by_stem, read_depth, read_labels, read_rgb, read_thermal
from .dataset import Dataset, Frame, Sample


def open_own(root: Path, aux_folder: str | None = None) -> Dataset:
    """`aux_folder` names another rendering of the second sensor, which some frames may lack."""
    meta = read_yaml(root / "dataset.yaml")
    classes = tuple(meta["classes"])
    splits = {
        rgb.parent.name: partial(_samples, rgb.parent, meta, aux_folder or meta["modality"])
        for rgb in root.glob("*/rgb")
    }
    return Dataset(root, meta["modality"], classes, default_palette(classes), splits)


def _samples(split: Path, meta: dict, aux_folder: str) -> list[Sample]:
    rgb, aux, labels = (images_by_stem(split / name) for name in ("rgb", aux_folder, "labels"))
    return [Sample(stem, partial(_read, rgb[stem], aux[stem], labels[stem], meta)) for stem in aux]


def _read(rgb: Path, aux: Path, labels: Path, meta: dict) -> Frame:
    depth = meta["modality"] == "depth"
    second = read_depth(aux, meta.get("depth_scale")) if depth else read_thermal(aux)
    return Frame(read_rgb(rgb), second, read_labels(labels))
