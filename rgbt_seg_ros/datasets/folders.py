"""Datasets that keep RGB, the second sensor and labels in three folders, matched by name."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import numpy as np

from ..core.errors import UserError, many_problems
from ..core.labels import NO_LABEL, Palette, default_palette
from ..core.modalities import Modality
from ..sensors.geometry import size_of
from ..sensors.image_files import (
    IMAGE_SUFFIXES,
    images_by_stem,
    read_labels,
    read_rgb,
    read_thermal,
)
from .boxes import Boxes, box_folders, read_boxes
from .classes import StandsFor
from .dataset import Annotation, Dataset, FaultyFrame, Frame, Sample, checked
from .model_labelled import uncorrected

Place = TypeVar("Place")
Reader = Callable[[Path], np.ndarray]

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
    read_labels: Reader = read_labels
    signature: str = ""
    """A further folder that tells this layout from a similar one."""
    palette: Palette = ()
    has_aux: bool = True
    annotation: Annotation = "masks"
    stands_for: StandsFor = field(default_factory=dict)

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
        files = [images_by_stem(folder) if folder else {} for folder in self._used(folders)]
        names = _listed_names(root, split) if self._listed else sorted(set().union(*files))
        if aux_is_partial:
            names = [name for name in names if name in files[1]]
        left_out = uncorrected(folders[2], files[2]) if self.annotation == "masks" else ()
        return [
            Sample(name, self._reader(name, folders, files))
            for name in names
            if name not in left_out
        ]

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
                images.append(read(path) if path else None)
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
        for folder, complete in box_folders(self.classes).items():
            if (path := rgb_path.parents[1] / folder / f"{rgb_path.stem}.txt").is_file():
                return read_boxes(path, complete, len(self.classes), size_of(rgb))
        return None


def _listed_names(root: Path, split: str) -> list[str]:
    names = read_split_list(root / f"{split}.txt")
    if split in ("train", "val"):
        for other in sorted({"val", "test"} - {split}):
            path = root / f"{other}.txt"
            if path.is_file() and (shared := sorted(set(names) & set(read_split_list(path)))):
                raise many_problems(f"{split}.txt and {other}.txt in {root} share frames", shared)
    return names


def read_split_list(path: Path) -> list[str]:
    """The frames that a list names, once each: a line's first word, less folder and extension."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    names = []
    for line in lines:
        word = re.split(r"[\s,;]", line.strip())[0].strip("\"'")
        if word and not word.startswith("#"):
            file = PureWindowsPath(word)  # Takes both kinds of slash.
            name = file.stem if file.suffix.lower() in IMAGE_SUFFIXES else file.name
            # MFNet lists mirrored copies that it does not ship; the trainer mirrors by itself.
            names.append(name.removesuffix("_flip"))
    return list(dict.fromkeys(names))
