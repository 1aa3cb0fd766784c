"""Whether a second camera's values can be what the model takes them for."""

import logging
from dataclasses import dataclass

import numpy as np

from ..sensors.normalise import DepthRange
from .sensor_state import PictureFault, SensorState

log = logging.getLogger(__name__)

_MILLIMETRES_FROM = 10
"""Float values that are typically this many times the model's range are not metres."""
_BLANK_SHARE = 0.01
_SPARSE_SHARES, _OUTSIDE_SHARES = (0.2, 0.25), (0.35, 0.2)
"""Where each fault starts and where it ends. The gap keeps it from flapping."""
_PLANES_EVERY, _PLANES_KEPT = 4, 0.8
_FEWEST_PLANE_VOTES, _PLANE_MAJORITIES, _PLANE_SHARES = 30, (3.5, 2.0), (0.008, 0.003)
"""To reach a verdict, and to keep it. Heat fits a plane by chance on up to 0.5% of lines."""
_HOLE_RIMS = 0.01


def sample_of(pixels: np.ndarray) -> np.ndarray:
    step = max(1, max(pixels.shape) // 64)
    return pixels[::step, ::step]


@dataclass
class _Planes:
    """Tells depth from disparity and from heat, in any unit and whichever way up the camera is.

    Along a line across a floor or a wall, disparity is linear and depth is its reciprocal.
    """

    reciprocal: float = 0
    linear: float = 0
    tried: float = 0
    frames: int = 0

    def outvote(self, votes: float, against: float, already: bool) -> bool:
        needed = max(_PLANE_MAJORITIES[already] * against, _PLANE_SHARES[already] * self.tried)
        return votes > needed and (already or votes >= _FEWEST_PLANE_VOTES)

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def update(self, sample: np.ndarray) -> None:
        self.frames += 1
        if self.frames % _PLANES_EVERY != 1:
            return
        values = np.where(sample > 0, sample, np.nan).astype(np.float32)
        runs = np.hstack([_runs(lines, step) for lines in (values, values.T) for step in (3, 6)])
        ratios = runs[0] / runs[-1]
        runs = runs[:, (ratios > 1.28) | (ratios < 1 / 1.28)]
        linear, reciprocal = _bend(runs), _bend(1 / runs)
        self.reciprocal *= _PLANES_KEPT
        self.reciprocal += int((reciprocal < np.minimum(0.05, linear / 3)).sum())
        self.tried = _PLANES_KEPT * self.tried + runs.shape[1]
        self.linear *= _PLANES_KEPT
        self.linear += int((linear < np.minimum(0.05, reciprocal / 3)).sum())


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
        self._planes, self._is_depth = _Planes(), False

    def fault(self, pixels: np.ndarray) -> PictureFault | None:
        sample = sample_of(pixels)
        if pixels.dtype == np.uint8 or (sample < 0).any():
            return None
        planes = self._planes
        planes.update(sample)
        self._is_depth = planes.outvote(planes.reciprocal, planes.linear, self._is_depth)
        if self._is_depth or _has_holes(sample):
            return SensorState.WRONG_STREAM, "looks like depth: pass that topic as depth_topic"
        return None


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


class DepthContent:
    def __init__(self, range_m: DepthRange) -> None:
        self._range_m, self._planes = range_m, _Planes()
        self._state: SensorState | None = None
        self._said_millimetres = False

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
        planes = self._planes
        planes.update(sample)
        if planes.outvote(
            planes.linear, planes.reciprocal, self._state is SensorState.WRONG_STREAM
        ):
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
