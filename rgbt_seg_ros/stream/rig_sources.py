"""The rigs that a pair of cameras may have, best first. The images then choose among them."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import UnusableFrame, UserError
from ..core.files import atomic_path
from ..core.modalities import Modality
from ..inference.preprocessor import refuse_rig_with_aligned
from ..rigs.camera_info import Intrinsics, pose_between, rig_from_messages
from ..rigs.lens import Camera
from ..rigs.rig import Rig, check_same_view
from ..rigs.rig_files import load_rig
from ..rigs.transforms import StaticTransforms
from ..sensors.geometry import Size
from .pairing import OTHER, Sensor
from .settings import Settings

log = logging.getLogger(__name__)


class RigSource(Enum):
    FILE = "file"
    ALIGNED = "aligned"
    CAMERA_INFO = "camera_info"
    SAVED = "saved"
    SAME_VIEW = "same_view"
    IMAGES = "images"

    @property
    def is_the_users(self) -> bool:
        return self in (RigSource.FILE, RigSource.ALIGNED, RigSource.CAMERA_INFO)


class Layout(NamedTuple):
    """The RGB camera's and the other's."""

    sizes: tuple[Size, Size]
    frame_ids: tuple[str, str]


@dataclass(frozen=True, eq=False)
class Candidate:
    source: RigSource
    rig: Rig


@dataclass(frozen=True, eq=False)
class Offer:
    layout: Layout
    candidates: tuple[Candidate, ...]
    is_presumed: bool
    """The first is used until the images contradict it, and not only once they confirm it."""
    obstacle: str
    """Why the rig file does not fit, or why there is no candidate."""


def given_rig(settings: Settings) -> Rig | None:
    refuse_rig_with_aligned(settings.rig, settings.aligned)
    return load_rig(Path(settings.rig).expanduser()) if settings.rig else None


class RigSources:
    """Messages may be added on one thread while another asks for offers.

    `name` tells this pair from others on the machine. Without one, no rig is saved or loaded.
    """

    def __init__(self, settings: Settings, modality: Modality, name: str | None = None) -> None:
        self.transforms = StaticTransforms()
        self._given, self._aligned = given_rig(settings), settings.aligned
        self._modality, self._name = modality, name
        self._intrinsics: dict[Sensor, Intrinsics | None] = dict.fromkeys(OTHER)
        self._offered: tuple[Any, Any, Offer] | None = None
        self._rgb_camera: tuple[Any, Camera | None] = None, None

    @property
    def has_rig_file(self) -> bool:
        return self._given is not None

    def give(self, rig: Rig | None, aligned: bool) -> None:
        """In place of what the settings gave. Not while another thread asks for offers."""
        self._given, self._aligned = rig, aligned
        self._offered, self._rgb_camera = None, (None, None)

    def add_camera_info(self, sensor: Sensor, message: Any, image_topic: str) -> None:
        self._intrinsics[sensor] = Intrinsics.from_message(message, image_topic)

    def add_transforms(self, message: Any) -> None:
        self.transforms = self.transforms.with_message(message)

    def rgb_camera(self, size: Size) -> Camera | None:
        """By CameraInfo, or else by the rig file. It stays the same object while they do."""
        intrinsics = self._intrinsics["rgb"]
        if self._rgb_camera[0] != (intrinsics, size):
            camera = intrinsics.camera(size) if intrinsics else None
            if not camera and self._given:
                with suppress(UnusableFrame):
                    cameras = self._given.fitted(size, self._given.aux_size, "").cameras
                    camera = cameras.rgb if cameras else None
            self._rgb_camera = (intrinsics, size), camera
        return self._rgb_camera[1]

    def offer(self, layout: Layout) -> Offer:
        """The same object, for as long as nothing that it depends on changes."""
        (rgb, aux), transforms = self._intrinsics.values(), self.transforms
        if self._offered and self._offered[0] == (layout, rgb, aux, transforms):
            return self._offered[2]
        pose = pose_between((rgb, aux), layout.frame_ids, transforms) if rgb and aux else None
        basis = layout, None if pose is None else (rgb, aux, pose.tobytes())
        if self._offered and self._offered[1] == basis:
            offer = self._offered[2]
        elif rgb and aux and pose is not None:
            offer = self._new_offer(layout, rig_from_messages((rgb, aux), layout.sizes, pose))
        else:
            offer = self._new_offer(layout, None)
        self._offered = (layout, rgb, aux, transforms), basis, offer
        return offer

    def save(self, layout: Layout, text: str) -> None:
        if not (path := self._saved_path(layout)):
            return
        try:
            with atomic_path(path) as draft:
                draft.write_text(text)
            log.info("The rig is saved for the next start as %s.", path)
        except OSError as error:
            log.warning(
                "Cannot save the rig as %s (%s), so the next start calibrates again. Point "
                "XDG_CACHE_HOME at a writable folder.",
                path,
                error.strerror,
            )

    def _new_offer(self, layout: Layout, described: Rig | None) -> Offer:
        sizes, obstacle = layout.sizes, ""
        rigs: dict[RigSource, Rig | None] = {}
        try:
            rigs[RigSource.FILE] = self._given and self._given.fitted(*sizes, self._modality)
        except UnusableFrame as error:
            obstacle = str(error)
        rigs[RigSource.ALIGNED] = Rig.same_view(*sizes) if self._aligned else None
        rigs[RigSource.CAMERA_INFO] = described
        rigs[RigSource.SAVED] = self._saved(layout)
        presumed = not obstacle and (any(rigs.values()) or len(set(layout.frame_ids)) == 1)
        try:
            check_same_view(*sizes, self._modality)
            if not any(rig and rig.is_same_view for rig in rigs.values()):
                rigs[RigSource.SAME_VIEW] = Rig.same_view(*sizes)
        except UnusableFrame as error:
            obstacle = obstacle or ("" if any(rigs.values()) else str(error))
        candidates = tuple(Candidate(source, rig) for source, rig in rigs.items() if rig)
        return Offer(layout, candidates, presumed and bool(candidates), obstacle)

    def _saved(self, layout: Layout) -> Rig | None:
        path = self._saved_path(layout)
        try:
            return load_rig(path).fitted(*layout.sizes, self._modality) if path else None
        except UserError:  # There is none, it is damaged, or it is for other cameras.
            return None

    def _saved_path(self, layout: Layout) -> Path | None:
        if self._name is None:
            return None
        key = sha256(repr((self._name, layout.frame_ids)).encode()).hexdigest()[:16]
        root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        return Path(root, "rgbt_seg_ros", "rigs", f"{key}.yaml")
