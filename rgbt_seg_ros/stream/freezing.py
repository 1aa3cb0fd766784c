"""Pictures that are frozen although their bytes change, as under a counter or a burnt-in clock."""

from dataclasses import dataclass

import numpy as np

from ..core.units import MS
from .content import sample_of
from .pairing import OTHER, Sensor

_FROZEN_NS = 250 * MS
"""Longer than a 9 Hz core repeats a frame for."""
_OVERLAY_ROWS, _OVERLAY_COLUMNS = 0.18, 0.1
_MOVED_SHARE, _FLAT_SHARE = 0.05, 0.9
_BEYOND_NOISE = 3


@dataclass(frozen=True, eq=False)
class _Still:
    middle: np.ndarray
    since_ns: int
    witness: np.ndarray | None
    """What the other camera showed when this one last changed."""


class FreezeWatch:
    """A real camera has noise, so it never repeats. A rendered scene may simply be still, and is
    frozen only once the other camera sees it move."""

    def __init__(self, simulated: bool) -> None:
        self._simulated = simulated
        self._stills: dict[Sensor, _Still] = {}

    def is_frozen(self, sensor: Sensor, pixels: np.ndarray, stamp_ns: int) -> bool:
        middle, still, other = _middle(pixels), *map(self._stills.get, (sensor, OTHER[sensor]))
        now = sample_of(other.middle) if other else None
        if not still or stamp_ns < still.since_ns or not _same(middle, still.middle):
            self._stills[sensor] = _Still(middle, stamp_ns, now)
            return False
        if still.witness is None:
            self._stills[sensor] = _Still(still.middle, still.since_ns, now)
        if stamp_ns - still.since_ns < _FROZEN_NS:
            return False
        if not (self._simulated or _is_drawn(middle)):
            return True
        return bool(other and _moved(still.witness, other.middle))


def _middle(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    rows, columns = int(_OVERLAY_ROWS * height), int(_OVERLAY_COLUMNS * width)
    return pixels[rows : height - rows, columns : width - columns]


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    """One row settles nearly every case."""
    row = len(first) // 2
    return (
        first.shape == second.shape
        and first[row].tobytes() == second[row].tobytes()
        and first.tobytes() == second.tobytes()
    )


def _is_drawn(middle: np.ndarray) -> bool:
    above, below = middle[:-1:8], middle[1::8]
    return bool(np.count_nonzero(above == below) >= _FLAT_SHARE * above.size)


def _moved(before: np.ndarray | None, middle: np.ndarray) -> bool:
    """On a blank wall all the contrast is noise, which neighbouring pixels measure."""
    now = sample_of(middle)
    if before is None or before.shape != now.shape or middle.shape[1] < 2:
        return False
    before, now, rows = (
        np.nan_to_num(v.astype(np.float32), posinf=0, neginf=0) for v in (before, now, middle[::16])
    )
    least = max(before.std() / 2, _BEYOND_NOISE * np.abs(np.diff(rows, axis=1)).mean())
    return bool((np.abs(now - before) > least).mean() > _MOVED_SHARE)
