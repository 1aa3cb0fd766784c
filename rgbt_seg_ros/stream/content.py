"""Whether a second camera's values can be what the model takes them for."""

import logging
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from ..sensors.normalise import DepthRange
from .sensor_state import PictureFault, SensorState

log = logging.getLogger(__name__)

_MILLIMETRES_FROM = 10
"""Float values that are typically this many times the model's range are not metres."""
_BLANK_SHARE = 0.01
_SPARSE_SHARES, _OUTSIDE_SHARES = (0.2, 0.25), (0.35, 0.2)
"""Where each fault starts and where it ends. The gap keeps it from flapping."""
_PLANES_EVERY, _PLANES_KEPT, _PLANES_IN_DOUBT = 5, 0.7, 10
_FEWEST_PLANE_VOTES, _USUAL_LINES = 30, 3000
_PLANE_MAJORITIES, _PLANE_SHARES = (3.5, 1.2), (0.008, 0.003)
"""Strict, and lenient where there is other evidence or the verdict stands already.

Heat fits a plane by chance on up to 0.5% of lines.
"""
_SPECKLE_RIMS, _SPECKLE = 0.05, np.ones((5, 5), np.uint8)
_HOLE_RIMS, _FARTHER_BELOW = 0.01, 1.08
_FEWEST_ROOMS, _ROOMS_KEPT = 4, 8


def sample_of(pixels: np.ndarray) -> np.ndarray:
    step = max(1, max(pixels.shape) // 64)
    return pixels[::step, ::step]


@dataclass
class _Planes:
    """Tells depth from disparity and from heat, in any unit and whichever way up the camera is.

    Along a line across a floor or a wall, disparity is linear and depth is its reciprocal.
    """

    tolerance: float
    """Of a line's rise."""
    reciprocal: float = 0
    linear: float = 0
    tried: float = 0
    frames: int = 0
    eager_until: int = _PLANES_IN_DOUBT
    """It looks at every frame at first, and after one that speaks against the earlier ones."""

    def outvote(self, votes: float, against: float, lenient: bool) -> bool:
        needed = max(_PLANE_MAJORITIES[lenient] * against, _PLANE_SHARES[lenient] * self.tried)
        return votes > needed and (lenient or votes >= _FEWEST_PLANE_VOTES)

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def update(self, sample: np.ndarray) -> bool:
        """Whether it looked at this frame."""
        self.frames += 1
        if self.frames > self.eager_until and self.frames % _PLANES_EVERY:
            return False
        values = np.where(sample > 0, sample, np.nan).astype(np.float32)
        runs = np.hstack([_runs(lines, step) for lines in (values, values.T) for step in (3, 6)])
        ratios = runs[0] / runs[-1]
        runs = runs[:, (ratios > 1.28) | (ratios < 1 / 1.28)]
        linear, reciprocal = _bend(runs), _bend(1 / runs)
        for_reciprocal = int((reciprocal < np.minimum(self.tolerance, linear / 2.5)).sum())
        for_linear = int((linear < np.minimum(self.tolerance, reciprocal / 2.5)).sum())
        lead = for_reciprocal - for_linear
        if abs(lead) >= _FEWEST_PLANE_VOTES and lead * (self.reciprocal - self.linear) < 0:
            self.eager_until = self.frames + _PLANES_IN_DOUBT
        self.reciprocal = _PLANES_KEPT * self.reciprocal + for_reciprocal
        self.linear = _PLANES_KEPT * self.linear + for_linear
        self.tried = _PLANES_KEPT * self.tried + max(runs.shape[1], _USUAL_LINES)
        return True


def _runs(lines: np.ndarray, step: int) -> np.ndarray:
    """5 x N: evenly spaced values down each column."""
    count = max(len(lines) - 4 * step, 0)
    return np.stack([lines[index * step :][:count].ravel() for index in range(5)])


def _bend(runs: np.ndarray) -> np.ndarray:
    rise = runs[-1] - runs[0]
    straight = runs[0] + np.array([[0.25], [0.5], [0.75]], np.float32) * rise
    return np.abs(runs[1:-1] - straight).sum(axis=0) / np.abs(rise)


class ThermalContent:
    """Notices depth on the thermal topic, which lines up with RGB just as thermal does."""

    def __init__(self) -> None:
        self._planes, self._is_depth = _Planes(tolerance=0.05), False
        self._rooms: deque[bool] = deque(maxlen=_ROOMS_KEPT)

    def fault(self, pixels: np.ndarray) -> PictureFault | None:
        sample = sample_of(pixels)
        if pixels.dtype == np.uint8 or len(sample) < 3 or (sample < 0).any():
            return None
        planes = self._planes
        if planes.update(sample):
            self._rooms.append(_is_like_a_room(pixels, sample))
            in_a_room = sum(self._rooms) >= _FEWEST_ROOMS
            lenient = self._is_depth or in_a_room
            outvoted = planes.outvote(planes.reciprocal, planes.linear, lenient)
            self._is_depth = outvoted or (self._is_depth and any(self._rooms))
        if self._is_depth or _has_holes(sample):
            return SensorState.WRONG_STREAM, "looks like depth: pass that topic as depth_topic"
        return None


def _is_like_a_room(pixels: np.ndarray, sample: np.ndarray) -> bool:
    """Smooth, never near zero, and lowest at the bottom, where a street is warmest."""
    least, low, high = np.percentile(sample, (0.5, 5, 95))
    _, middle, bottom = (third.mean() for third in np.array_split(sample, 3))
    if not (0.12 * high < least < 0.75 * high and bottom < 0.9 * middle):
        return False
    rows = pixels[:: max(1, len(pixels) // 30), :: max(1, pixels.shape[1] // 160)]
    bends = np.abs(np.diff(rows.astype(np.float32), 2))
    return bool((bends > 0.05 * (high - low)).mean() < 0.12)


def _has_holes(sample: np.ndarray) -> bool:
    """Zeros amid values that are all far from zero. A rectified image's border does not count."""
    rows, columns = (side // 6 for side in sample.shape)
    inner = sample[rows : -rows or None, columns : -columns or None]
    valid = inner > 0
    rims = np.count_nonzero(valid[1:] != valid[:-1]) / inner.size
    if rims <= _HOLE_RIMS:
        return False
    lowest, median, highest = np.percentile(inner[valid], (0, 50, 95))
    return bool(lowest > 0.1 * median and highest > 1.3 * lowest)


def without_speckle(depth: np.ndarray) -> np.ndarray:
    """Holes that are scattered all over do a model more harm than no depth, so they are filled."""
    step = max(1, len(depth) // 12)
    here, next_along, next_down = (
        part[::step] > 0 for part in (depth[:-1, :-1], depth[:-1, 1:], depth[1:, :-1])
    )
    rims = np.count_nonzero((here != next_along) | (here != next_down))
    if rims <= _SPECKLE_RIMS * here.size:
        return depth
    depth = np.nan_to_num(depth, posinf=0, neginf=0)
    return np.where(depth > 0, depth, cv2.morphologyEx(depth, cv2.MORPH_CLOSE, _SPECKLE))


class DepthContent:
    def __init__(self, range_m: DepthRange) -> None:
        self._range_m, self._planes = range_m, _Planes(tolerance=0.12)
        self._state: SensorState | None = None
        self._said_millimetres = self._was_inverted = False

    def in_standard_units(self, depth: np.ndarray) -> np.ndarray:
        """Float millimetres become metres. No other unit can be told from a large room."""
        if depth.dtype == np.uint16:
            return depth
        sample = sample_of(depth)
        valid = sample[(sample > 0) & (sample < np.inf)]
        if 2 * np.count_nonzero(valid > _MILLIMETRES_FROM * self._range_m[1]) <= valid.size:
            return depth
        if not self._said_millimetres:
            self._said_millimetres = True
            log.warning("Float depth should be metres, but holds millimetres. It is converted.")
        return depth * np.float32(0.001)

    def fault(self, depth: np.ndarray) -> PictureFault | None:
        fault = self._fault(sample_of(depth))
        self._state = fault[0] if fault else None
        return fault

    def _fault(self, sample: np.ndarray) -> PictureFault | None:
        valid = sample[(sample > 0) & (sample < np.inf)]
        share = valid.size / sample.size
        if share < _BLANK_SHARE:
            return SensorState.BLANK, "is blank"
        if share < _SPARSE_SHARES[self._state in (SensorState.SPARSE, SensorState.BLANK)]:
            return SensorState.SPARSE, (
                f"has only {share:.0%} of its pixels valid: is it projected lidar, or is the "
                "camera in sunlight or too near?"
            )
        if self._is_disparity(sample):
            return SensorState.WRONG_STREAM, "looks like disparity: use the driver's depth topic"
        nearest_m, farthest_m = self._range_m
        metres = valid * np.float32(0.001 if sample.dtype == np.uint16 else 1)
        near, far = float((metres < nearest_m).mean()), float((metres > farthest_m).mean())
        if near + far <= _OUTSIDE_SHARES[self._state is SensorState.OUT_OF_RANGE]:
            return None
        causes = "a unit of 0.1 mm, disparity, or a scene" if far > near else "its unit, or a scene"
        return SensorState.OUT_OF_RANGE, (
            f"has {near + far:.0%} of its values outside the model's {nearest_m:g} to "
            f"{farthest_m:g} m, with a median of {np.median(metres):.3g} m. The likely cause is "
            f"{causes} that needs a model with another depth range"
        )

    def _is_disparity(self, sample: np.ndarray) -> bool:
        """A floor that seems to recede towards the bottom is suspect until planes clear it.

        They soon do for a camera that is upside down.
        """
        stands, is_inverted = self._state is SensorState.WRONG_STREAM, _is_farther_below(sample)
        if is_inverted and not (self._was_inverted or stands):
            self._planes = _Planes(self._planes.tolerance)
        planes, self._was_inverted = self._planes, is_inverted
        planes.update(sample)
        if planes.outvote(planes.linear, planes.reciprocal, lenient=stands or is_inverted):
            return True
        in_doubt = (is_inverted or stands) and planes.frames <= _PLANES_IN_DOUBT
        return in_doubt and not planes.outvote(planes.reciprocal, planes.linear, lenient=True)


def _is_farther_below(sample: np.ndarray) -> bool:
    third = len(sample) // 3
    parts = sample[third : 2 * third, ::4], sample[2 * third :, ::4]
    middle, bottom = (np.sort(part[(part > 0) & (part < np.inf)]) for part in parts)
    if not (middle.size and bottom.size):
        return False
    return bool(bottom[bottom.size // 2] > _FARTHER_BELOW * middle[middle.size // 2])
