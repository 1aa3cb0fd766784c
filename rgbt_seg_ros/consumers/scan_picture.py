"""A scan from above, with the base frame's x axis pointing up."""

import cv2
import numpy as np

from ..sensors.geometry import Size
from .scan import BEAM_ANGLE, BEARINGS, Scan

UNKNOWN, FREE, OBSTACLE = (24, 26, 30), (46, 125, 90), (255, 90, 70)
_RING, _TEXT = (84, 88, 96), (225, 225, 225)
_MARGIN, _FRAMED = 0.06, np.radians([-30, 0, 30])


def draw_scan(scan: Scan, size: Size = (480, 480), farthest_m: float = np.inf) -> np.ndarray:
    """An RGB picture: free ground in green, what stops the scan in red, and rings of range.

    It shows the scan's whole range, unless `farthest_m` is less.
    """
    farthest_m = min(farthest_m, scan.range_max)
    picture = np.full((size[1], size[0], 3), UNKNOWN, np.uint8)
    # Framed on the view and not on the ranges, so that a video of it holds still.
    in_view = BEARINGS[np.isfinite(scan.seen_from)]
    middle = np.angle(np.exp(1j * in_view).sum(keepdims=True))
    extent = np.vstack([(0, 0), _places(middle + _FRAMED, farthest_m)])
    low, high = extent.min(axis=0), extent.max(axis=0)
    scale = (1 - 2 * _MARGIN) * float(np.min(size / (high - low)))
    origin = np.array(size) / 2 - scale * (low + high) / 2

    def pixels(angles: np.ndarray, ranges: np.ndarray | float) -> np.ndarray:
        return np.rint(origin + scale * _places(angles, ranges)).astype(np.int32)

    ends = np.minimum(scan.ranges, scan.range_max)
    corners = [
        pixels(BEARINGS[ends > scan.seen_from] + side * BEAM_ANGLE / 2, r[ends > scan.seen_from])
        for side, r in ((-1, scan.seen_from), (1, scan.seen_from), (1, ends), (-1, ends))
    ]
    for wedge in np.stack(corners, axis=1):
        cv2.fillConvexPoly(picture, wedge, FREE)

    x, y = np.rint(origin).astype(int).tolist()
    step_m = next((m for m in (0.5, 1, 2, 5, 10) if farthest_m <= 6 * m), 20)
    for metres in np.arange(step_m, farthest_m, step_m).tolist():
        cv2.circle(picture, (x, y), round(scale * metres), _RING, 1, cv2.LINE_AA)
        at = (pixels(middle, metres)[0] + (4, -4)).tolist()
        cv2.putText(
            picture, f"{metres:g} m", at, cv2.FONT_HERSHEY_SIMPLEX, 0.4, _TEXT, 1, cv2.LINE_AA
        )
    stopped = np.isfinite(scan.ranges)
    for at in pixels(BEARINGS[stopped], scan.ranges[stopped]).tolist():
        cv2.circle(picture, at, 2, OBSTACLE, cv2.FILLED)
    cv2.fillConvexPoly(picture, np.array([(x, y - 8), (x + 5, y + 5), (x - 5, y + 5)]), _TEXT)
    return picture


def _places(angles: np.ndarray, ranges: np.ndarray | float) -> np.ndarray:
    """Metres to the right of the origin, and down the picture from it."""
    return np.column_stack([-np.sin(angles) * ranges, -np.cos(angles) * ranges])
