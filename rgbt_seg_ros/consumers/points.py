"""A mask as a labelled point cloud in the camera's optical frame, from depth or flat ground."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from ..core.labels import NO_LABEL, Palette
from .footing import FLAT, OVERHANGING, drivable_classes, group_table, over_their_feet
from .view import Samples, View

POINT = np.dtype(
    {
        "names": ["x", "y", "z", "rgb", "label", "confidence"],
        "formats": ["<f4", "<f4", "<f4", "<f4", "u1", "u1"],
        "itemsize": 20,
    }
)
"""`rgb` is 0x00RRGGBB in a float's bits, as RViz and PCL expect."""

_DATATYPES = {"<f4": 7, "|u1": 2}
POINT_FIELDS = tuple(
    {"name": name, "offset": offset, "datatype": _DATATYPES[kind.str], "count": 1}
    for name, (kind, offset, *_) in (POINT.fields or {}).items()
)
"""The fields of each sensor_msgs/PointField."""

_DEPTH_POINTS, _MOST_COLUMNS = 6_912, 200
_COLUMN_ANGLE, _ROW_ANGLE, _RANGE_STEP = np.radians(0.5), np.radians(1), 0.015
_GROUND, _NOWHERE = 254, NO_LABEL
_FRINGE_ROWS = 3


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray
    """Of dtype `POINT`, all finite."""

    def fields(self) -> dict[str, Any]:
        """Every field of a sensor_msgs/PointCloud2 but its header and `POINT_FIELDS`."""
        return {
            "height": 1,
            "width": len(self.points),
            "is_bigendian": False,
            "point_step": POINT.itemsize,
            "row_step": self.points.nbytes,
            "data": self.points.view(np.uint8),
            "is_dense": True,
        }


class CloudMaker:
    """Build one for each view, and keep it. With depth, the view needs no pose."""

    def __init__(
        self, view: View, classes: Sequence[str], palette: Palette, drivable: Sequence[str] = ()
    ) -> None:
        self._view, self._classes = view, classes
        self._flat = (*FLAT, *drivable_classes(classes, drivable))
        colours = np.zeros(256, "<u4")
        colours[: len(palette)] = np.array(palette) @ (1 << 16, 1 << 8, 1)
        self._colours = colours.view("<f4")

    def __call__(
        self, labels: np.ndarray, confidence: np.ndarray, depth: np.ndarray | None = None
    ) -> Cloud:
        """`depth` is registered to the labels, at any resolution: uint16 mm or float metres.

        With none, this raises `UserError` unless the view has a pose over the ground.
        """
        self._view.check_size(labels)
        if depth is None:
            samples, rays = self._columns.samples, self._columns.rays
            ids, scales = self._columns.place(labels)
        else:
            samples, rays = self._depth_grid
            ids, scales = samples.read(labels, NO_LABEL), samples.read_metres(depth)
        kept = np.flatnonzero(np.isfinite(scales) & (ids != NO_LABEL))
        points, scales, ids = np.zeros(len(kept), POINT), scales.take(kept), ids.take(kept)
        for axis, ray in zip("xyz", rays, strict=True):
            points[axis] = ray.take(kept) * scales
        points["rgb"], points["label"] = self._colours.take(ids), ids
        points["confidence"] = samples.read(confidence).take(kept)
        return Cloud(points)

    @cached_property
    def _depth_grid(self) -> tuple[Samples, np.ndarray]:
        return self._view.grid(_DEPTH_POINTS)

    @cached_property
    def _columns(self) -> "_Columns":
        return _Columns(self._view, self._classes, self._flat)


class _Columns:
    """The view as columns that are upright in the world, however the camera is rolled.

    Tables hold a column in each row, from the ground up. Feet are found at fine steps, and every
    few steps make a point.
    """

    def __init__(self, view: View, classes: Sequence[str], flat: Sequence[str]) -> None:
        ranges = view.ranges(view.reach_m, _RANGE_STEP)
        below = -np.arctan(view.position[2] / ranges)
        above = np.arange(below[-1] + _ROW_ANGLE / 2, np.radians(60), _ROW_ANGLE)
        elevations = np.concatenate([below, above])
        angles = view.heading + np.arange(-np.pi, np.pi, _COLUMN_ANGLE)
        angles = angles[_seen(view.pixels(_rays(view, angles, below[::4]))).any(axis=1)]
        if not angles.size:
            raise view.sees_no_ground()
        angles = angles[:: math.ceil(len(angles) / _MOST_COLUMNS)]
        self._body_angles = np.tile(angles - view.heading, len(OVERHANGING))
        rays = _rays(view, angles, elevations)
        pixels = view.pixels(rays)
        steps = np.flatnonzero(_seen(pixels).any(axis=0))
        self._ranges = np.append(ranges, np.full(len(above), np.inf))[steps].astype(np.float32)
        self._fine = Samples(pixels[:, steps], view.camera.size)

        # A point for each degree, and more where a degree is a long way over the ground.
        spacing = np.floor(elevations / _ROW_ANGLE + np.arange(len(elevations)) / 12)
        self._shown = np.flatnonzero(np.diff(spacing[steps], prepend=-np.inf))
        self.samples = Samples(pixels[:, steps[self._shown]], view.camera.size)
        self.rays = np.moveaxis(rays[:, steps[self._shown]], -1, 0).astype(np.float32, order="C")

        # Classes that stand as one thing share a kind: a sign and its pole, a rider and a bike.
        groups = [*OVERHANGING, ("pole", "sign"), *((name,) for name in classes)]
        self._kinds = group_table(classes, groups)
        self._kinds[group_table(classes, [("sky",)]) > 0] = _NOWHERE
        self._kinds[group_table(classes, [flat]) > 0] = _GROUND
        self._kinds[len(classes) :] = _NOWHERE

    def place(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's id, and its distance over the ground from the camera, or +Inf."""
        ids = self._fine.read(labels, NO_LABEL)
        kinds = cv2.LUT(ids, self._kinds)
        columns, steps = kinds.shape
        begins = np.ones(kinds.shape, bool)
        begins[:, 1:] = kinds[:, 1:] != kinds[:, :-1]
        runs = np.flatnonzero(begins)
        column, foot = np.divmod(runs, steps)
        # A foot behind something else gives no range. One below the view is at most that far.
        stands = foot == (ids != NO_LABEL).argmax(axis=1)[column]
        for fringe in range(1, _FRINGE_ROWS + 1):
            stands |= kinds[column, np.maximum(foot - fringe, 0)] == _GROUND
        kind = kinds.take(runs)
        ranges = np.where(stands & (kind != _NOWHERE), self._ranges[foot], np.inf)

        # Each kind of overhanging body gets a row of bearings, and the rows lie end to end.
        own = np.flatnonzero(kind <= len(OVERHANGING))
        slots = (kind[own] - 1).astype(np.intp) * columns + column[own]
        bodies = np.zeros(len(OVERHANGING) * columns, np.uint8)
        nearest = np.full(len(bodies), np.inf, np.float32)
        bodies[slots] = kind[own]
        np.minimum.at(nearest, slots, ranges[own])
        ranges[own] = over_their_feet(nearest, bodies, self._body_angles)[slots]

        upright = np.repeat(ranges, np.diff(runs, append=kinds.size)).reshape(kinds.shape)
        shown = np.s_[:, self._shown]
        return ids[shown], np.where(
            kinds[shown] == _GROUND, self._ranges[self._shown], upright[shown]
        )


def _rays(view: View, angles: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    """Angles x elevations x 3, in the optical frame, each one metre long over the ground."""
    level = np.broadcast_arrays(
        np.cos(angles)[:, None], np.sin(angles)[:, None], np.tan(elevations)
    )
    return np.stack(level, axis=-1) @ view.rotation


def _seen(pixels: np.ndarray) -> np.ndarray:
    return np.isfinite(pixels[..., 0])
