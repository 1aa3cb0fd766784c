"""How each class meets the ground, by its name."""

from collections.abc import Collection, Sequence

import numpy as np

from ..core.errors import UserError, unknown_name

FLAT = ("road", "sidewalk", "bump", "curve", "floor", "floor_mat")
"""These lie on the ground, as does whatever is drivable. The rest but `sky` stand upright."""

OVERHANGING = (("car",), ("person", "bike"))
"""Bodies that touch the ground only with wheels or feet. A rider and a bike are one body."""

_DRIVABLE = (("road", "bump"), ("floor", "floor_mat"))
_OVERHANG_M, _SPAN_M = 0.35, 1.6
_SAME_FOOT, _BUMPER = 1.04, 1.3
"""How much farther than a foot its own other side reads, and the usual bumper."""
_FAR_M = 1e4


def drivable_classes(classes: Sequence[str], given: Sequence[str] = ()) -> tuple[str, ...]:
    """The `given` names, checked, or else the model's road or floor. Empty if it has neither."""
    for name in given:
        if name not in classes:
            raise unknown_name("model class in drivable", name, classes)
    usual = (name for kind in _DRIVABLE if kind[0] in classes for name in kind if name in classes)
    return tuple(given or usual)


def no_drivable_class(classes: Sequence[str]) -> UserError:
    return UserError(
        f"The model has no class 'road' or 'floor'. Set drivable to some of: {', '.join(classes)}."
    )


def group_table(classes: Sequence[str], groups: Sequence[Collection[str]]) -> np.ndarray:
    """For each of the 256 ids, the number of the first group that names it, from 1, or else 0."""
    table = np.zeros(256, np.uint8)
    for index, name in enumerate(classes):
        table[index] = next((n for n, group in enumerate(groups, 1) if name in group), 0)
    return table


def over_their_feet(ranges: np.ndarray, bodies: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Ranges by bearing, with bumpers, arms and the gaps between legs moved over the feet.

    Ground shows beneath such a part, so its own lower edge reads too far. `bodies` is the kind
    of overhanging body on each bearing, or 0, and `angles` are from the camera's heading.
    """
    if not bodies.any():
        return ranges
    # A body is taken to face the camera squarely, as the car in the next lane does.
    cosines = np.maximum(np.cos(angles), 0.5)
    ahead, aside = np.fmin(ranges * cosines, _FAR_M), np.sin(angles) / cosines
    left, to_left = _nearest_foot(ahead, bodies, aside)
    right, to_right = (a[::-1] for a in _nearest_foot(ahead[::-1], bodies[::-1], aside[::-1]))
    nearest = np.where(to_left + to_right <= _SPAN_M, np.maximum(left, right), ahead)
    for foot, apart_m in ((left, to_left), (right, to_right)):
        # A bumper's other wheel may be hidden, or out of view.
        held = (apart_m <= _OVERHANG_M) | ((apart_m <= _SPAN_M) & (ahead <= foot * _BUMPER))
        np.minimum(nearest, foot, out=nearest, where=held)
    return np.where((bodies > 0) & (nearest < _FAR_M), nearest / cosines, ranges)


def _nearest_foot(
    ahead: np.ndarray, bodies: np.ndarray, aside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least distance so far in each unbroken run of one body, and the metres back to it."""
    # Lowering each run below the last makes one running minimum start afresh at every run.
    drop = 2 * _FAR_M * np.append(0, bodies[1:] != bodies[:-1]).cumsum()
    foot = np.minimum.accumulate(ahead - drop) + drop
    last_at = np.maximum.accumulate(np.arange(len(ahead)) * (ahead <= foot * _SAME_FOOT))
    return foot, np.abs(aside - aside[last_at]) * foot
