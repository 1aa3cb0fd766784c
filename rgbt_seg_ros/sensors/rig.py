"""A rig: where each pixel of the RGB image lies in the second camera's image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..files import read_yaml
from .geometry import Size, size_text


@dataclass(frozen=True, eq=False)
class Rig:
    rgb_size: Size
    aux_size: Size
    project: Callable[[np.ndarray], np.ndarray]
    """RGB pixels (... x 2) to the second camera's; NaN where it cannot see them."""

    @classmethod
    def from_homography(cls, rgb_size: Size, aux_size: Size, aux_to_rgb: np.ndarray) -> "Rig":
        return cls(rgb_size, aux_size, partial(transform, np.linalg.inv(aux_to_rgb)))

    @classmethod
    def same_view(cls, rgb_size: Size, aux_size: Size) -> "Rig":
        return cls.from_homography(rgb_size, aux_size, scaling(aux_size, rgb_size))

    def check_sizes(self, rgb_size: Size, aux_size: Size | None, modality: str) -> None:
        cameras = (("RGB", rgb_size, self.rgb_size), (modality, aux_size, self.aux_size))
        for name, size, calibrated in cameras:
            if size not in (None, calibrated):
                raise UserError(
                    f"The {name} image is {size_text(size or calibrated)}, but the rig file is "
                    f"for {size_text(calibrated)}. Set the camera to that size, or calibrate again."
                )


def scaling(source: Size, target: Size) -> np.ndarray:
    """The homography of a plain resize."""
    x, y = target[0] / source[0], target[1] / source[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def transform(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = points @ homography[:, :2].T + homography[:, 2]
    return moved[..., :2] / np.where(moved[..., 2:] > 0, moved[..., 2:], np.nan)


def load_rig(path: Path) -> Rig:
    fields = read_yaml(path)
    homography = np.array(fields["homography"], float)
    return Rig.from_homography(tuple(fields["rgb_size"]), tuple(fields["aux_size"]), homography)
