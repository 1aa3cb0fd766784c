"""The mask as Autoware's `segmentation_pointcloud_fusion` reads it. Needs no ROS."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..core.errors import UserError, unknown_name
from ..core.labels import NO_LABEL
from ..sensors.geometry import resize, size_of

AUTOWARE_CLASSES = (
    *("unknown", "building", "wall", "obstacle", "traffic_light", "traffic_sign", "person"),
    *("vehicle", "bike", "road", "sidewalk", "road_paint", "curbstone", "crosswalk"),
    *("vegetation", "sky"),
)
"""In the order of Autoware's ids."""

_NEVER_DELETED = {"unknown", "obstacle", "person", "vehicle", "bike"}
"""Users choose whose lidar points Autoware deletes, so any other class may be among them."""
_DEFAULT_MAP = {"person": "person", "car": "vehicle", "bike": "bike"}
_ROAD_USERS = [AUTOWARE_CLASSES.index(name) for name in _DEFAULT_MAP.values()]
_MARGIN = 0.02
"""Of the image's height. It covers a limb that the mask missed, and lidar a little out of line."""
_MARGIN_ROWS = 240
_RUN = np.dtype([("label", "u1"), ("length", "<i4")])


class AutowareMap:
    """`entries` read 'model class: Autoware class'."""

    def __init__(self, classes: Sequence[str], entries: Sequence[str], min_confidence: float):
        self.names = {name: _DEFAULT_MAP.get(name, "unknown") for name in classes}
        self.names |= _parsed(entries, classes)
        self._least_confidence = 255 * min_confidence
        self._all, self._safe = np.zeros((2, 256), np.uint8)
        self._all[NO_LABEL] = self._safe[NO_LABEL] = NO_LABEL
        for class_id, name in enumerate(classes):
            target = self.names[name]
            self._all[class_id] = AUTOWARE_CLASSES.index(target)
            self._safe[class_id] = self._all[class_id] if target in _NEVER_DELETED else 0
        self._road_users = np.isin(self._all, _ROAD_USERS).astype(np.uint8)

    def __str__(self) -> str:
        mapped = [f"{ours} -> {to}" for ours, to in self.names.items() if to != "unknown"]
        return ", ".join([*mapped, "all else -> unknown"])

    def ids(self, labels: np.ndarray, confidence: np.ndarray, fused: bool) -> np.ndarray:
        """A class that may be deleted goes out only from both sensors, when it is sure, and clear
        of every person, vehicle and bike."""
        ids = cv2.LUT(labels, self._safe)
        if fused and (self._all != self._safe).any():
            sure = confidence >= int(np.ceil(self._least_confidence))
            sure &= ~self._near_road_users(labels)
            return cv2.copyTo(cv2.LUT(labels, self._all), sure.view(np.uint8), ids)
        return ids

    def _near_road_users(self, labels: np.ndarray) -> np.ndarray:
        # A network's labels are no finer than this, however large the frame.
        step = max(1, len(labels) // _MARGIN_ROWS)
        users = cv2.LUT(labels[::step, ::step], self._road_users)
        side = 2 * round(_MARGIN * len(users)) + 1
        near = cv2.dilate(users, np.ones((side, side), np.uint8))
        return resize(near, size_of(labels), nearest=True).view(bool)


def run_lengths(ids: np.ndarray) -> bytes:
    """Row-major runs that cross row ends: a uint8 id and a little-endian int32 length each."""
    flat = ids.ravel()
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    runs = np.empty(ends.size, _RUN)
    runs["label"], runs["length"] = flat[ends], np.diff(ends, prepend=-1)
    return runs.tobytes()


def _parsed(entries: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for entry in entries:
        ours, _, theirs = (part.strip() for part in entry.rpartition(":"))
        theirs = theirs.lower().replace(" ", "_")
        if not ours:
            raise UserError(f"Write autoware_classes as 'car: vehicle' entries, not '{entry}'.")
        if ours not in classes:
            raise unknown_name("model class in autoware_classes", ours, classes)
        if theirs not in AUTOWARE_CLASSES:
            raise unknown_name("Autoware class", theirs, AUTOWARE_CLASSES)
        if names.setdefault(ours, theirs) != theirs:
            raise UserError(f"autoware_classes maps '{ours}' to both {names[ours]} and {theirs}.")
    return names
