"""CVAT's "Segmentation mask 1.1" exports, read where they lie: in a dataset's top folder."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import numpy as np

from ..core.errors import UserError
from ..sensors.image_files import MAX_IMAGE_MB, frame_name
from ..sensors.label_files import Colour, LabelCoding, decode_mask
from .labelmap import LABELMAP, parse_labelmap, read_labelmap

MASKS = "SegmentationClass"


@dataclass(frozen=True)
class CvatExport:
    path: Path
    """A zip file, or the folder that it was unpacked to."""
    colours: Mapping[Colour, str]
    masks: Mapping[str, Path]
    """By frame. Those in a zip file have paths that lead through it."""

    def read(self, mask: Path, coding: LabelCoding) -> np.ndarray:
        with _reading(mask):
            if self.path.is_dir():
                return decode_mask(mask.read_bytes(), coding)
            with ZipFile(self.path) as archive:
                return decode_mask(_member(archive, mask.relative_to(self.path).as_posix()), coding)


def find_exports(root: Path) -> list[CvatExport]:
    places = (root, *sorted(path for path in root.iterdir() if not path.name.startswith(".")))
    exports = list(filter(None, map(_open, places)))
    sources: dict[str, Path] = {}
    for export in exports:
        for name in export.masks:
            if sources.setdefault(name, export.path) != export.path:
                raise UserError(
                    f"{sources[name]} and {export.path} both hold a mask for {name}. Keep one."
                )
    return exports


def _open(path: Path) -> CvatExport | None:
    if (path / MASKS).is_dir():
        members = [each.relative_to(path).as_posix() for each in (path / MASKS).rglob("*")]
        return CvatExport(path, read_labelmap(path / LABELMAP), _masks(path, members))
    if path.suffix.lower() != ".zip" or not path.is_file():
        return None
    with _reading(path), ZipFile(path) as archive:
        if not (masks := _masks(path, archive.namelist())):
            return None
        lines = _member(archive, LABELMAP).decode("utf-8-sig").splitlines()
    return CvatExport(path, parse_labelmap(lines, path / LABELMAP), masks)


def _masks(path: Path, members: list[str]) -> dict[str, Path]:
    """CVAT keeps the folders that the images were uploaded in."""
    masks: dict[str, Path] = {}
    for member in map(PurePosixPath, members):
        if member.is_relative_to(MASKS) and member.match("[!.]*.png"):
            if (name := frame_name(member.stem)) in masks:
                raise UserError(f"{path} holds two masks called {name}.")
            masks[name] = path / member
    return masks


def _member(archive: ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise UserError(f"It has no {name}.")
    if archive.getinfo(name).file_size > MAX_IMAGE_MB << 20:
        raise UserError(f"{name} is over the limit of {MAX_IMAGE_MB} MB.")
    return archive.read(name)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Cannot use {path}. {error}") from error
    except (BadZipFile, zlib.error, OSError, ValueError, RuntimeError, EOFError) as error:
        raise UserError(f"Cannot read {path}: it is damaged, or was cut short.") from error
