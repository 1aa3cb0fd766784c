"""Datasets that keep RGB, the second sensor and labels in three folders, matched by name."""

import unicodedata
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..core.errors import UserError, many_problems
from ..core.labels import NO_LABEL, Palette, default_palette
from ..core.modalities import Modality
from ..sensors.geometry import size_of
from ..sensors.image_files import (
    images_by_stem,
    read_labels,
    read_rgb,
    read_thermal,
)
from ..sensors.label_files import LabelCoding
from .boxes import Boxes, box_folders, read_boxes
from .classes import StandsFor
from .cvat import MASKS, CvatExport
from .dataset import Annotation, Dataset, FaultyFrame, Frame, Sample, checked
from .labelmap import label_coding, mapped_coding
from .lists import read_split_list
from .model_labelled import Reader, changed, uncorrected

Place = TypeVar("Place")

_LISTED_SPLITS = ("train", "val", "test", "test_day", "test_night")


@dataclass(frozen=True)
class FolderLayout:
    """Where the folders hold no `{split}`, the splits are lists of names in `SPLIT.txt`."""

    name: str
    modality: Modality
    classes: tuple[str, ...]
    folders: tuple[str, str, str]
    """Of RGB, the second sensor and labels."""
    read_aux: Reader = read_thermal
    read_labels: Reader | None = None
    """For masks that hold neither the classes' own ids nor their colours."""
    signature: str = ""
    """A further folder that tells this layout from a similar one."""
    palette: Palette = ()
    has_aux: bool = True
    annotation: Annotation = "masks"
    stands_for: StandsFor = field(default_factory=dict)
    exports: tuple[CvatExport, ...] = ()
    """Their masks replace those in the label folder."""

    def fits(self, root: Path) -> bool:
        needed = filter(None, (*self._used(self.folders), self.signature))
        return all(any(root.glob(folder.format(split="*"))) for folder in needed)

    def open(self, root: Path, aux_folder: str | None) -> Dataset:
        layout = self if aux_folder is None else self._with_rendering(root, aux_folder)
        splits = {
            split: partial(layout._samples, root, split, layout.folders != self.folders)
            for split in self._splits(root)
        }
        palette = self.palette or default_palette(self.classes)
        return Dataset(
            root,
            self.modality,
            self.classes,
            palette,
            splits,
            self.has_aux,
            self.annotation,
            self.stands_for,
        )

    @property
    def _listed(self) -> bool:
        return "{split}" not in self.folders[0]

    def _used(self, folders: Iterable[Place]) -> list[Place | None]:
        """None in place of each folder that this dataset does without."""
        used = True, self.has_aux, self.annotation == "masks"
        return [folder if wanted else None for folder, wanted in zip(folders, used, strict=True)]

    def _with_rendering(self, root: Path, aux_folder: str) -> "FolderLayout":
        rgb, aux, labels = self.folders
        other = "/".join(part if part == "{split}" else aux_folder for part in aux.split("/"))
        if not any((root / other.replace("{split}", name)).is_dir() for name in self._splits(root)):
            raise UserError(f"{root} has no folder {other.replace('{split}', 'SPLIT')}.")
        return replace(self, folders=(rgb, other, labels))

    def _splits(self, root: Path) -> list[str]:
        if self._listed:
            return [split for split in _LISTED_SPLITS if (root / f"{split}.txt").is_file()]
        place = self.folders[0].split("/").index("{split}")
        found = (path for path in root.glob(self.folders[0].format(split="*")) if path.is_dir())
        return sorted(path.relative_to(root).parts[place] for path in found)

    def _samples(self, root: Path, split: str, aux_is_partial: bool) -> list[Sample]:
        folders = [root / folder.replace("{split}", split) for folder in self.folders]
        if aux_is_partial and not folders[1].is_dir():
            return []
        used = self._used(folders)
        if self.exports and not folders[2].is_dir():
            used[2] = None
        files = [images_by_stem(folder) if folder else {} for folder in used]
        present = set().union(*files)
        names = _listed_names(root, split, present) if self._listed else sorted(present)
        if aux_is_partial:
            names = [name for name in names if name in files[1]]
        read = self.read_labels or self._mask_reader(root, folders[2], files[2])
        for export in self.exports:
            coding = mapped_coding(self.classes, (), export.colours)
            read = partial(_read_either, export, coding, read)
            own = {name: export.masks[name] for name in files[0] if name in export.masks}
            self._refuse_namesakes(root, split, own)
            # A frame that came back as it went out must not hide a correction in the folder.
            files[2] = own | files[2] | changed(folders[2], own, read)
        left_out = uncorrected(folders[2], files[2], read) if self.annotation == "masks" else ()
        layout = replace(self, read_labels=read)
        return [
            Sample(name, layout._reader(name, folders, files))
            for name in names
            if name not in left_out
        ]

    def _refuse_namesakes(self, root: Path, split: str, exported: Mapping[str, Path]) -> None:
        for other in (other for other in self._splits(root) if other != split):
            for name in exported.keys() & images_by_stem(
                root / self.folders[0].format(split=other)
            ):
                raise UserError(
                    f"{exported[name]} could be for a frame of '{split}' or of '{other}'. "
                    "Give the frames different names."
                )

    def _mask_reader(self, root: Path, folder: Path, masks: dict[str, Path]) -> Reader:
        palette = self.palette or default_palette(self.classes)
        places = (folder, folder.parent, root) if masks else ()
        coding = label_coding(self.classes, palette, places, next(iter(masks.values()), None))
        return partial(read_labels, coding=coding)

    def _reader(
        self, name: str, folders: Iterable[Path], files: list[dict[str, Path]]
    ) -> Callable[[], Frame]:
        places = zip(self._used(folders), files, strict=True)
        missing = [f"{at / name}.* is missing." for at, has in places if at and name not in has]
        return partial(self._read, [has.get(name) for has in files], list(dict.fromkeys(missing)))

    def _read(self, paths: list[Path | None], missing: list[str]) -> Frame:
        problems, images = list(missing), []
        for path, read in zip(paths, (read_rgb, self.read_aux, self.read_labels), strict=True):
            try:
                images.append(read(path) if path and read else None)
            except UserError as error:
                problems.append(str(error))
        if problems:
            raise FaultyFrame("\n".join(dict.fromkeys(problems)))
        rgb, aux, labels = images
        assert rgb is not None and paths[0]
        frame = Frame(
            rgb,
            np.broadcast_to(np.float32("nan"), rgb.shape[:2]) if aux is None else aux,
            np.full(rgb.shape[:2], NO_LABEL, np.uint8) if labels is None else labels,
            self._boxes(paths[0], rgb) if self.annotation == "boxes" else None,
        )
        return checked(frame, len(self.classes), paths)

    def _boxes(self, rgb_path: Path, rgb: np.ndarray) -> Boxes | None:
        """A frame with no file is unlabelled, not empty."""
        stems = {unicodedata.normalize(form, rgb_path.stem) for form in ("NFC", "NFD")}
        for folder, complete in box_folders(self.classes).items():
            for path in (rgb_path.parents[1] / folder / f"{stem}.txt" for stem in sorted(stems)):
                if path.is_file():
                    return read_boxes(path, complete, len(self.classes), size_of(rgb))
        return None


def _read_either(export: CvatExport, coding: LabelCoding, other: Reader, path: Path) -> np.ndarray:
    return export.read(path, coding) if path.is_relative_to(export.path / MASKS) else other(path)


def _listed_names(root: Path, split: str, present: Container[str]) -> list[str]:
    names = read_split_list(root / f"{split}.txt", present)
    if split in ("train", "val"):
        for other in sorted({"val", "test"} - {split}):
            path = root / f"{other}.txt"
            if path.is_file() and (shared := sorted({*names} & {*read_split_list(path, present)})):
                raise many_problems(f"{split}.txt and {other}.txt in {root} share frames", shared)
    return names
