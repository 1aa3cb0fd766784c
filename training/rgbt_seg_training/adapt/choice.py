"""Picks the frames that differ most from each other."""

from collections.abc import Sequence

import cv2
import numpy as np

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.sensors.geometry import resize

FEWEST_FRAMES = 20
_HELD_OUT_SHARE = 0.15
_THUMBNAIL = 16, 12
_LEAST_CONTRAST = 8
"""In greys, so that a dark picture's noise does not pass for a change of scene."""
_ALIKE = 0.05
"""The mean squared difference of two signatures that correlate by 0.975."""


def signature(rgb: np.ndarray, aux_greys: np.ndarray) -> np.ndarray:
    """Both pictures' coarse layout, whatever their exposure."""
    small = cv2.cvtColor(resize(rgb, _THUMBNAIL), cv2.COLOR_RGB2GRAY), resize(aux_greys, _THUMBNAIL)
    planes = [(plane - plane.mean()) / max(plane.std(), _LEAST_CONTRAST) for plane in small]
    return np.ravel(planes).astype(np.float32)


def choose(signatures: Sequence[np.ndarray], count: int) -> dict[int, str]:
    """Indices in order, with their splits. The last are held out, as neighbours share a scene."""
    if len(signatures) < FEWEST_FRAMES:
        raise UserError(
            f"There are only {len(signatures)} frames from both sensors to choose from, and "
            f"adapting needs {FEWEST_FRAMES} that differ. Record for longer."
        )
    points, nearest = np.array(signatures), np.full(len(signatures), np.inf)
    chosen: list[int] = []
    while len(chosen) < count and nearest.max() > _ALIKE:
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, np.square(points - points[chosen[-1]]).mean(1))
    if len(chosen) < FEWEST_FRAMES:
        raise UserError(
            f"The frames are too alike: {len(chosen)} of {len(signatures)} differ, and adapting "
            f"needs {FEWEST_FRAMES}. Record while the cameras move, in several places."
        )
    trained = len(chosen) - round(_HELD_OUT_SHARE * len(chosen))
    return {index: "train" if n < trained else "test" for n, index in enumerate(sorted(chosen))}
