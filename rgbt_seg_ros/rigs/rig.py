"""A rig: where each pixel of the RGB image lies in the second camera's image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.errors import UnusableFrame
from ..core.modalities import MODALITIES, Modality
from ..sensors.geometry import Size, pixel_grid, same_aspect, size_text, transform
from .lens import Camera


@dataclass(frozen=True, eq=False)
class Rig:
    rgb_size: Size
    aux_size: Size
    project: Callable[[np.ndarray], np.ndarray]
    """RGB pixels (... x 2) to the second camera's; NaN where it cannot see them."""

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
                raise UnusableFrame(
                    f"The {name} image is {size_text(size)}, but the rig file is for "
                    f"{size_text(calibrated)}. Set the camera to that size, or calibrate again."
                )


@dataclass(frozen=True, eq=False)
class Mapping:
    """From the second camera's pixels to RGB pixels, with no knowledge of either camera."""

    rgb_size: Size
    aux_size: Size
    homography: np.ndarray
    distortion: float = 0.0
    """Before the homography, a pixel at r half-diagonals from the second image's centre moves to
    r / (1 + distortion * r^2). It is negative for a barrel-shaped lens."""

    def to_rgb(self, aux_pixels: np.ndarray) -> np.ndarray:
        offsets, bend = self._bend(aux_pixels)
        return transform(self._forwards(), aux_pixels - offsets * bend / (1 + bend))

    def to_aux(self, rgb_pixels: np.ndarray) -> np.ndarray:
        straight = transform(np.linalg.inv(self._forwards()), rgb_pixels)
        offsets, bend = self._bend(straight)
        root = np.sqrt(np.where(bend < 0.25, 1 - 4 * bend, np.nan))
        return straight + offsets * (1 - root) / (1 + root)

    def rig(self) -> Rig:
        return Rig(self.rgb_size, self.aux_size, self.to_aux)

    def _bend(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = np.array(self.aux_size)
        offsets = pixels - (size - 1) / 2
        return offsets, self.distortion * 4 * (offsets**2).sum(-1, keepdims=True) / (size @ size)

    def _forwards(self) -> np.ndarray:
        # A homography's scale is free, but its sign says which side is in front of the camera.
        centre = (self.aux_size[0] / 2, self.aux_size[1] / 2, 1)
        return self.homography if self.homography[2] @ centre > 0 else -self.homography


def check_registrable(
    rgb_size: Size, aux_size: Size | None, modality: Modality, rig: Rig | None, aligned: bool
) -> None:
    """Refuse images that do not fit the rig or, with none, cannot be showing the same view."""
    if rig:
        rig.check_sizes(rgb_size, aux_size, modality)
    elif aux_size and not aligned and not same_aspect(rgb_size, aux_size):
        raise UnusableFrame(
            f"The RGB image is {size_text(rgb_size)} and the {modality} image is "
            f"{size_text(aux_size)}: their aspects differ, so they do not show the same view. "
            f"{MODALITIES[modality].registration_advice}, or set `aligned` if they do match "
            "edge to edge."
        )
