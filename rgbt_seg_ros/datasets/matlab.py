"""NYUv2 and SUN RGB-D as their owners ship them, with labels inside MATLAB files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError, unknown_name
from ..core.labels import default_palette
from ..sensors.image_files import as_labels, read_rgb
from .dataset import Dataset, Frame, Sample, checked
from .public import NYU_CLASSES, SUN_CLASSES, read_sun_depth, without_void

NYU_FILE = "nyu_depth_v2_labeled.mat"
SUN_TOOLBOX = "SUNRGBDtoolbox"

_NYU_DEPTHS = ("depths", "rawDepths")
_SUN_DEPTHS = ("depth_bfx", "depth")


def open_nyu(root: Path, aux_folder: str | None) -> Dataset:
    depths = _rendering(aux_folder, _NYU_DEPTHS)
    for name in ("splits.mat", "classMapping40.mat"):
        if not (root / name).is_file():
            raise UserError(
                f"{NYU_FILE} holds neither the standard split nor the 40 classes. Put splits.mat "
                f"and classMapping40.mat, from github.com/ankurhanda/nyuv2-meta-data, in {root}."
            )
    with _matlab(root / "classMapping40.mat") as mapping:
        to_40 = without_void(np.concatenate([[0], mapping["mapClass"]]).astype(np.uint8))
    with _matlab(root / "splits.mat") as lists:
        numbers = {split: np.ravel(lists[f"{split}Ndxs"]).tolist() for split in ("train", "test")}

    def samples(split: str) -> list[Sample]:
        read = partial(_read_nyu, root / NYU_FILE, depths, to_40)
        return [Sample(f"{int(n):04}", partial(read, int(n))) for n in numbers[split]]

    splits = {split: partial(samples, split) for split in numbers}
    return Dataset(root, "depth", NYU_CLASSES, default_palette(NYU_CLASSES), splits)


def open_sun(root: Path, toolbox: Path, aux_folder: str | None) -> Dataset:
    """`root` is the folder that holds kv1, kv2, realsense and xtion."""
    depths = _rendering(aux_folder, _SUN_DEPTHS)
    with _matlab(toolbox / "Metadata/SUNRGBDMeta.mat") as metadata:
        scenes = [
            (_sun_scene(scene.rgbpath.rsplit("/", 2)[0]), scene.rgbname, scene.depthname)
            for scene in np.ravel(metadata["SUNRGBDMeta"])
        ]
    with _matlab(toolbox / "traintestSUNRGBD/allsplit.mat") as lists:
        members = {s: set(map(_sun_scene, np.ravel(lists[f"all{s}"]))) for s in ("train", "test")}

    def samples(split: str) -> list[Sample]:
        read = partial(_read_sun, toolbox / "Metadata/SUNRGBD2Dseg.mat")
        return [
            Sample(
                f"{index + 1:05}",
                partial(read, index, root / scene / "image" / rgb, root / scene / depths / depth),
            )
            for index, (scene, rgb, depth) in enumerate(scenes)
            if scene in members[split]
        ]

    splits = {split: partial(samples, split) for split in members}
    return Dataset(root, "depth", SUN_CLASSES, default_palette(SUN_CLASSES), splits)


def _read_nyu(path: Path, depths: str, to_40: np.ndarray, number: int) -> Frame:
    with _hdf5(path) as file:
        # MATLAB counts from 1, and stores its axes in the reverse order.
        rgb, depth, ids = (
            np.ascontiguousarray(file[key][number - 1].T) for key in ("images", depths, "labels")
        )
        frame = Frame(rgb, depth.astype(np.float32), to_40[ids])
    return checked(frame, len(NYU_CLASSES), [f"frame {number} of {path}"] * 3)


def _read_sun(segmentations: Path, index: int, rgb: Path, depth: Path) -> Frame:
    with _hdf5(segmentations) as file:
        stored = np.ascontiguousarray(file[file["SUNRGBD2Dseg/seglabel"][index, 0]][:].T)
    source = f"frame {index + 1} of {segmentations}"
    frame = Frame(read_rgb(rgb), read_sun_depth(depth), without_void(as_labels(stored, source)))
    return checked(frame, len(SUN_CLASSES), (rgb, depth, source))


def _sun_scene(owners_path: str) -> str:
    """The lists hold paths on the owners' server, some with doubled or trailing slashes."""
    return "/".join(filter(None, str(owners_path).split("/SUNRGBD/", 1)[-1].split("/")))


def _rendering(aux_folder: str | None, known: tuple[str, str]) -> str:
    if aux_folder not in (None, *known):
        raise unknown_name("depth rendering", str(aux_folder), known)
    return aux_folder or known[0]


@contextmanager
def _matlab(path: Path) -> Iterator[Any]:
    io = _library("scipy.io")
    with _reading(path, io.matlab.MatReadError, NotImplementedError):
        yield io.loadmat(str(path), squeeze_me=True, struct_as_record=False)


@contextmanager
def _hdf5(path: Path) -> Iterator[Any]:
    """Opened for each frame, because a handle cannot be shared with loader processes."""
    h5py = _library("h5py")
    with _reading(path), h5py.File(path, "r", locking=False) as file:
        yield file


@contextmanager
def _reading(path: Path, *more_errors: type[Exception]) -> Iterator[None]:
    if not path.is_file():
        raise UserError(f"{path} is missing.")
    errors: tuple[type[Exception], ...]
    errors = (OSError, LookupError, ValueError, AttributeError, *more_errors)
    try:
        yield
    except errors as error:
        raise UserError(f"{path} is damaged, or is not the owners' file: {error}") from error


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise UserError("Reading .mat files needs: pip install h5py scipy") from error
