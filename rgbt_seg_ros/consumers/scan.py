"""A mask as a laser scan: on each bearing, the range to the first thing that is not drivable.

Each bearing is a line on the ground from the base frame's origin. The pixels along it are looked
up once, so a frame costs one read of that table and one search along each line.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from ..core.labels import NO_LABEL
from .footing import (
    OVERHANGING,
    drivable_classes,
    group_table,
    no_drivable_class,
    over_their_feet,
)
from .view import PITCH_ERROR, Samples, View

BEAMS = 720
BEAM_ANGLE = 2 * np.pi / BEAMS
BEARINGS = -np.pi + BEAM_ANGLE * np.arange(BEAMS)

_LINES_PER_BEAM, _RANGE_STEP = 2, 0.01
_SURE, _SURE_AT_A_SEAM, _SURE_WITHOUT_DEPTH = (round(255 * p) for p in (0.6, 0.4, 0.9))
_SEAM = np.ones((5, 9), np.uint8)
_DEPTH_SAMPLES, _FLOOR_NOISE_M, _SAG_PER_M, _HEADROOM_M = 19_200, 0.03, 0.02, 2.0


@dataclass(frozen=True, eq=False)
class Scan:
    ranges: np.ndarray
    """float32 metres on each of `BEARINGS`: +Inf if open to `range_max`, NaN if not seen."""
    range_max: float
    seen_from: np.ndarray
    """Where the view of the ground begins on each bearing. Nothing is known of nearer ground."""

    def fields(self) -> dict[str, Any]:
        """Every field of a sensor_msgs/LaserScan but its header."""
        return {
            "angle_min": float(BEARINGS[0]),
            "angle_max": float(BEARINGS[-1]),
            "angle_increment": BEAM_ANGLE,
            "time_increment": 0.0,
            "scan_time": 0.0,
            "range_min": 0.0,
            "range_max": self.range_max,
            "ranges": self.ranges,
            "intensities": np.empty(0, np.float32),
        }


class Scanner:
    """Build one for each view, and keep it. Raises `UserError` if the view can give no scan."""

    def __init__(self, view: View, classes: Sequence[str], drivable: Sequence[str] = ()) -> None:
        names = drivable_classes(classes, drivable)
        if not names:
            raise no_drivable_class(classes)
        self._view = view
        self._surfaces = group_table(classes, [(name,) for name in names])
        self._bodies = group_table(classes, OVERHANGING)
        self._ground = _GroundLines(view)
        self.range_max = self._ground.range_max

    def __call__(
        self, labels: np.ndarray, confidence: np.ndarray, depth: np.ndarray | None = None
    ) -> Scan:
        """`depth` is registered to the labels, at any resolution: uint16 mm or float metres."""
        self._view.check_size(labels)
        ground = self._ground
        ids, sureness = ground.samples.read(labels, NO_LABEL), ground.samples.read(confidence)
        free = self._drivable(ids, sureness)
        if depth is not None:
            metres = ground.samples.read_metres(depth)
            level = (metres >= ground.least_depth_m) & (metres <= ground.most_depth_m)
            free &= level | (np.isnan(metres) & (sureness >= _SURE_WITHOUT_DEPTH))
        ranges, seen_from = ground.walk(ids, free)
        if depth is None:
            ranges = np.fmin(ranges, ground.to_bodies(cv2.LUT(ids, self._bodies)))

        lines = ground.by_beam(ranges)
        nearest = np.fmin.reduce(lines)
        if depth is not None:
            nearest = np.fmin(nearest, self._raised(depth))
        # One line's obstacle stops a beam, but it takes all of them to open it.
        nearest[np.isinf(nearest) & np.isnan(lines).any(axis=0)] = np.nan
        begins = np.fmax.reduce(ground.by_beam(seen_from))
        return Scan(nearest.astype(np.float32), self.range_max, begins)

    def _drivable(self, ids: np.ndarray, sureness: np.ndarray) -> np.ndarray:
        surfaces = cv2.LUT(ids, self._surfaces)
        sure = sureness >= _SURE
        if surfaces.max() > 1:
            # Where road meets a bump, the two share the probability and neither is sure alone.
            # Taking 1 wraps all that is not drivable round to 255, out of the minimum's way.
            seam = cv2.dilate(surfaces, _SEAM) - 1 > cv2.erode(surfaces - 1, _SEAM)
            sure |= seam & (sureness >= _SURE_AT_A_SEAM)
        return sure & (surfaces > 0)

    @cached_property
    def _depth_grid(self) -> tuple[Samples, np.ndarray, np.ndarray]:
        """Pixels; their rays in the base frame; and pitch's error in height per metre."""
        samples, rays = self._view.grid(_DEPTH_SAMPLES)
        rays = np.tensordot(self._view.rotation, rays, 1).astype(np.float32)
        return samples, rays, np.hypot(rays[0], rays[1]) * np.float32(PITCH_ERROR)

    def _raised(self, depth: np.ndarray) -> np.ndarray:
        """On each beam, the nearest thing that depth shows above the floor, whatever its class."""
        samples, rays, slack = self._depth_grid
        metres = samples.read_metres(depth)
        camera_x, camera_y, camera_height = self._view.position.tolist()
        height = metres * rays[2] + camera_height
        raised = height > metres * slack + _FLOOR_NOISE_M
        raised &= height < max(_HEADROOM_M, camera_height)
        # A sample with no raised neighbour is the sensor's speckle.
        raised &= cv2.boxFilter(raised.view(np.uint8), -1, (3, 3), normalize=False) > 1
        metres = metres[raised]
        x, y = metres * rays[0][raised] + camera_x, metres * rays[1][raised] + camera_y
        beams = ((np.arctan2(y, x) + np.pi) / BEAM_ANGLE + 0.5).astype(np.intp)
        beams[beams >= BEAMS] = 0
        squares = np.full(BEAMS, np.inf, np.float32)
        np.minimum.at(squares, beams, x * x + y * y)
        return np.where(squares < self.range_max**2, np.sqrt(squares), np.nan)


class _GroundLines:
    """The ground in view as a table: a row for each line, and a column for each range."""

    def __init__(self, view: View) -> None:
        count = BEAMS * _LINES_PER_BEAM
        ranges = view.ranges(view.reach_m + np.hypot(*view.position[:2]), _RANGE_STEP)
        # Counted from behind the camera, so that a rear camera's lines are neighbours too.
        lines = (np.arange(count) + round(count * view.heading / (2 * np.pi))) % count
        angles = -np.pi + BEAM_ANGLE * ((lines + 0.5) / _LINES_PER_BEAM - 0.5)
        glimpsed = np.isfinite(view.pixels(_rays(view, angles, ranges[::8]))[..., 0]).any(axis=1)
        self._lines, rays = lines[glimpsed], _rays(view, angles[glimpsed], ranges)
        self._angles = angles[glimpsed] - view.heading
        pixels, lengths = view.pixels(rays), np.linalg.norm(rays, axis=-1)
        in_view = np.isfinite(pixels[..., 0])
        trusted = in_view & (lengths <= np.hypot(view.reach_m, view.position[2]))
        ends = (trusted * np.arange(len(ranges))).max(axis=1)
        ends = ends[ends > 0]
        if not ends.size:
            raise view.sees_no_ground()
        # A scan has one limit. The middle of the view sets it, as the sides may leave the image.
        end = ends[len(ends) // 3 : len(ends) * 2 // 3 + 1].min()
        kept = np.s_[:, in_view.any(axis=0).argmax() : end + 1]

        self._ranges = ranges[kept[1]]
        self.range_max = float(self._ranges[-1] * (1 + _RANGE_STEP))
        self.samples = Samples(pixels[kept], view.camera.size)
        depth_m = rays[kept][..., 2]
        tolerance = (_FLOOR_NOISE_M + PITCH_ERROR * lengths[kept]) / view.position[2]
        self.least_depth_m = (depth_m * (1 - tolerance)).astype(np.float32)
        # Stereo reads a shiny floor as lower than it is, by the square of the distance.
        sag = _SAG_PER_M * depth_m
        self.most_depth_m = (depth_m * (1 + tolerance + sag)).astype(np.float32)
        self._latest_start_m = 1.5 * self._ranges[0] + view.position[2]

    def walk(self, ids: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each line: its range, and where it comes into view."""
        seen, rows = ids != NO_LABEL, np.arange(len(ids))
        first = seen.argmax(axis=1)
        passed = free | (np.arange(ids.shape[1], dtype=np.int16) < first.astype(np.int16)[:, None])
        stop = passed.argmin(axis=1)
        stopped_by, seen_from = ids[rows, stop], self._ranges[first]
        # Open only if it was watched nearly all the way: it may have come into view far out.
        when_open = np.where(seen_from <= self._latest_start_m, np.inf, np.nan)
        ranges = np.where(passed[rows, stop], when_open, self._ranges[stop])
        # An unseen patch stops a line. The end of the view is no obstacle, but it is not open.
        ended = np.flatnonzero((stopped_by == NO_LABEL) & ~passed[rows, stop])
        ranges[ended[seen[ended].sum(axis=1) == (stop - first)[ended]]] = np.nan
        return ranges, np.where(seen[rows, first], seen_from, np.nan)

    def to_bodies(self, bodies: np.ndarray) -> np.ndarray:
        """For each line, the range to its first car, person or bike, or NaN if it has none."""
        first = (bodies > 0).argmax(axis=1)
        kinds = bodies[np.arange(len(bodies)), first]
        return over_their_feet(np.where(kinds, self._ranges[first], np.nan), kinds, self._angles)

    def by_beam(self, values: np.ndarray) -> np.ndarray:
        """A value for each line, as lines x beams round the whole circle; NaN out of view."""
        circle = np.full(BEAMS * _LINES_PER_BEAM, np.nan)
        circle[self._lines] = values
        return np.ascontiguousarray(circle.reshape(BEAMS, _LINES_PER_BEAM).T)


def _rays(view: View, angles: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Angles x ranges x 3: places on the ground, in the camera's optical frame."""
    directions = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1) @ view.rotation
    return directions[:, None] * ranges[:, None] - view.position @ view.rotation
