"""A stream's masks as scans and clouds, or the fault that says why there are none."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..consumers.footing import drivable_classes, no_drivable_class
from ..consumers.points import Cloud, CloudMaker
from ..consumers.scan import Scan, Scanner
from ..consumers.view import View
from ..core.errors import UserError
from ..core.faults import Code, Fault, Level
from ..core.modalities import MODALITIES
from ..models.card import ModelCard
from ..rigs.lens import Camera
from ..sensors.geometry import Size, size_text, within
from .camera_pair import Views
from .pipeline import Result
from .settings import Settings

_DEPTH_SIDE = 320
"""Registering depth any finer would cost more than the scan does."""
_BLIND = (
    "No bearing of the scan was seen from near to far, so it is withheld: Nav2's collision "
    "monitor would take a scan of NaN for a clear way. Check roi, bonnet and the camera's pose."
)


class Metres:
    """It builds its tables once for each geometry. Raises `UserError` for a wrong `drivable`."""

    def __init__(self, settings: Settings, card: ModelCard) -> None:
        self._settings, self._card = settings, card
        self._drivable = drivable_classes(card.classes, settings.drivable)
        self._known: tuple[object, _Tables | None] = None, None

    def scan(self, result: Result) -> Scan | Fault:
        if not self._drivable:
            text = f"There is no scan. {no_drivable_class(self._card.classes)}"
            return Fault(Code.NO_DRIVABLE_CLASS, Level.ERROR, text)
        tables = self._tables(result.views, "scan", needs_pose=True)
        if isinstance(tables, Fault):
            return tables
        try:
            scan = tables.scanner(*_planes(result))
        except UserError as error:
            return tables.refuse("scan", error)
        return Fault(Code.BLIND_SCAN, Level.ERROR, _BLIND) if np.isnan(scan.ranges).all() else scan

    def cloud(self, result: Result) -> Cloud | Fault:
        labels, confidence, depth = _planes(result)
        tables = self._tables(result.views, "cloud", needs_pose=depth is None)
        if isinstance(tables, Fault):
            return tables
        try:
            return tables.cloud_maker(labels, confidence, depth)
        except UserError as error:
            return tables.refuse("cloud", error)

    def _tables(self, views: Views, output: str, needs_pose: bool) -> "_Tables | Fault":
        if not views.camera:
            text = (
                f"There is no {output}: the RGB camera has no calibrated CameraInfo for "
                f"{size_text(views.size)} images. Publish camera_info beside its image topic."
            )
            return Fault(Code.NO_CAMERA_INFO, Level.ERROR, text)
        base, (known, tables) = self._settings.base_frame, self._known
        basis = id(views.camera), views.transforms, views.frame_id
        if not tables or basis != known:
            pose = views.transforms.lookup(base, views.frame_id)
            # Other frames' transforms may come at any time, and change nothing here.
            if not (tables and tables.camera is views.camera and _same(tables.pose, pose)):
                tables = _Tables(views.camera, pose, self._settings, self._card)
            self._known = basis, tables
        if needs_pose and tables.pose is None:
            text = (
                f"There is no {output}: /tf_static does not join the camera's frame "
                f"'{views.frame_id}' to '{base}'. Publish that transform, or set base_frame."
            )
            return Fault(Code.NO_POSE, Level.ERROR, text)
        return (needs_pose and tables.refusals.get(output)) or tables


@dataclass
class _Tables:
    camera: Camera
    pose: np.ndarray | None
    settings: Settings
    card: ModelCard
    refusals: dict[str, Fault] = field(default_factory=dict)
    """By output. Finding out again would cost as much as building the tables."""

    @cached_property
    def view(self) -> View:
        return View(self.camera, self.pose, self.settings.ground_height, self.settings.bonnet)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.view, self.card.classes, self.settings.drivable)

    @cached_property
    def cloud_maker(self) -> CloudMaker:
        return CloudMaker(self.view, self.card.classes, self.card.palette, self.settings.drivable)

    def refuse(self, output: str, error: UserError) -> Fault:
        fault = Fault(Code.NO_GROUND, Level.ERROR, f"There is no {output}. {error}")
        return self.refusals.setdefault(output, fault)


def _planes(result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    found = result.segmentation
    is_depth = MODALITIES[found.card.modality].measures_distance
    depth = result.registered(_depth_size(result.views)) if is_depth else None
    return found.labels, found.confidence, depth


def _depth_size(views: Views) -> Size:
    if views.rig and views.rig.is_same_view:
        return views.rig.aux_size
    return within(views.size, _DEPTH_SIDE)


def _same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is second if first is None or second is None else np.array_equal(first, second)
