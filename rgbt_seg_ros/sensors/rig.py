"""A rig: where each pixel of the RGB image lies in the second camera's image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import UserError
from .geometry import Size, pixel_grid, scaling, size_text, transform
from .lens import Camera


@dataclass(frozen=True, eq=False)
class Rig:
    rgb_size: Size
    aux_size: Size
    project: Callable[[np.ndarray], np.ndarray]
    """RGB pixels (... x 2) to the second camera's; NaN where it cannot see them."""

    @classmethod
    def from_homography(cls, rgb_size: Size, aux_size: Size, aux_to_rgb: np.ndarray) -> "Rig":
        # A homography's scale is free, but its sign says which side is in front of the camera.
        sign = np.sign(aux_to_rgb[2] @ (aux_size[0] / 2, aux_size[1] / 2, 1)) or 1
        return cls(rgb_size, aux_size, partial(transform, np.linalg.inv(sign * aux_to_rgb)))

    @classmethod
    def same_view(cls, rgb_size: Size, aux_size: Size) -> "Rig":
        return cls.from_homography(rgb_size, aux_size, scaling(aux_size, rgb_size))

    @classmethod
    def from_cameras(
        cls, rgb: Camera, aux: Camera, rgb_to_aux: np.ndarray, distance_m: float
    ) -> "Rig":
        """Exact for things on the plane `distance_m` in front of the RGB camera."""
        plane = rgb_to_aux[:3, :3] + np.outer(rgb_to_aux[:3, 3], (0, 0, 1 / distance_m))
        return cls(rgb.size, aux.size, lambda at: aux.pixels(transform(plane, rgb.points(at))))

    def overlap(self) -> float:
        """The share of the RGB image that the second camera sees."""
        shares = (self.project(pixel_grid(self.rgb_size, (64, 64))) + 0.5) / self.aux_size
        return float(((shares >= 0) & (shares <= 1)).all(axis=-1).mean())

    def check_sizes(self, rgb_size: Size, aux_size: Size | None, modality: str) -> None:
        cameras = (("RGB", rgb_size, self.rgb_size), (modality, aux_size, self.aux_size))
        for name, size, calibrated in cameras:
            if size is not None and size != calibrated:
                raise UserError(
                    f"The {name} image is {size_text(size)}, but the rig file is for "
                    f"{size_text(calibrated)}. Set the camera to that size, or calibrate again."
                )
