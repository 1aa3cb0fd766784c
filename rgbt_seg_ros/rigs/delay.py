"""How far two cameras' stamps are apart, from when things move in each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.units import MS
from .alignment import vertex

LONGEST_DELAY_NS = 300 * MS

_CLEAR_SCORE, _CERTAIN_SCORE = 5.0, 12.0
"""A correlation, times the square root of the number of cells."""
_BEATEN_SHARE = 0.7


class StampedFields(NamedTuple):
    """One pair's `Edges.field`s."""

    rgb_ns: int
    aux_ns: int
    rgb: np.ndarray
    aux: np.ndarray


class Delay(NamedTuple):
    delay_ns: int
    """What to add to the second camera's stamps."""
    is_certain: bool


def measure_delay(pairs: Sequence[StampedFields]) -> Delay | None:
    """None if too little moves in these pairs.

    Only the changes from each frame to the next are compared: the still background matches at
    any delay.
    """
    rgb, aux = _changes([p.rgb for p in pairs]), _changes([p.aux for p in pairs])
    # Not `@`: BLAS's threads would go on spinning long after so small a product.
    scores = np.einsum("ik,jk->ij", rgb, aux) * (rgb.shape[1] / 2) ** 0.5
    stamps_ns = np.array([(p.rgb_ns - pairs[0].rgb_ns, p.aux_ns - pairs[0].rgb_ns) for p in pairs])
    rgb_ns, aux_ns = (stamps_ns[1:] + stamps_ns[:-1]).T / 2
    delays_ns = rgb_ns[:, None] - aux_ns
    reach = len(scores) // 2
    lags = range(-reach, reach + 1)
    by_lag = [float(scores.diagonal(lag).mean()) for lag in lags]
    best = int(np.argmax(by_lag))
    if by_lag[best] < _CLEAR_SCORE or best in (0, 2 * reach):
        return None
    # Steps and wheels repeat, so another peak that is barely higher means nothing.
    if abs(best - reach) > 1 and by_lag[reach] > _BEATEN_SHARE * by_lag[best]:
        return None
    place = best + vertex(*by_lag[best - 1 : best + 2])
    delay_ns = np.interp(place, range(len(lags)), [delays_ns.diagonal(k).mean() for k in lags])
    is_certain = by_lag[best] >= _CERTAIN_SCORE and 2 * by_lag[reach] < by_lag[best]
    return Delay(round(delay_ns), is_certain) if abs(delay_ns) <= LONGEST_DELAY_NS else None


def _changes(fields: Sequence[np.ndarray]) -> np.ndarray:
    changes = np.empty((len(fields) - 1, fields[0].size), np.float32)
    for change, before, after in zip(changes, fields, fields[1:], strict=False):
        np.subtract(after.ravel(), before.ravel(), out=change)
        change /= np.sqrt(np.square(change).sum()) + 1e-6
    return changes
