"""A rig: where each pixel of the RGB image lies in the second camera's image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from ..core.errors import UnusableFrame
from ..core.modalities import MODALITIES, Modality
from ..sensors.geometry import Size, pixel_grid, same_aspect, scaling, size_text, transform
from .lens import Camera

T = TypeVar("T")

_MOST_REMEMBERED = 8


@dataclass(frozen=True, eq=False)
class CalibratedPair:
    rgb: Camera
    aux: Camera
    rgb_to_aux: np.ndarray
    """4x4, from points in the RGB camera's optical frame to the other's, in metres."""


@dataclass(frozen=True, eq=False)
class Rig:
    rgb_size: Size
    aux_size: Size
    project: Callable[[np.ndarray], np.ndarray]
    """RGB pixels (... x 2) to the second camera's; NaN where it cannot see them."""
    cameras: CalibratedPair | None = None
    """Where these are known, depth is reprojected pixel by pixel."""
    is_same_view: bool = False
    _remembered: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_cameras(
        cls, rgb: Camera, aux: Camera, rgb_to_aux: np.ndarray, distance_m: float
    ) -> "Rig":
        """For thermal, it is exact on the plane `distance_m` in front of the RGB camera."""
        plane = rgb_to_aux[:3, :3] + np.outer(rgb_to_aux[:3, 3], (0, 0, 1 / distance_m))
        return cls(
            rgb.size,
            aux.size,
            lambda at: aux.pixels(transform(plane, rgb.points(at))),
            CalibratedPair(rgb, aux, rgb_to_aux),
        )

    @classmethod
    def same_view(cls, rgb_size: Size, aux_size: Size) -> "Rig":
        """For images that match edge to edge."""
        stretch = scaling(rgb_size, aux_size)
        return cls(rgb_size, aux_size, lambda at: transform(stretch, at), is_same_view=True)

    def remember(self, make: Callable[..., T], *arguments: Any) -> T:
        """`make(self, *arguments)`, worked out once. Each rig keeps its own lookup tables."""
        key = make, arguments
        if (known := self._remembered.get(key)) is None:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            known = self._remembered[key] = make(self, *arguments)
        return known

    def fitted(self, rgb_size: Size, aux_size: Size, modality: str) -> "Rig":
        """For cameras that may have been binned or scaled since. Raises `UnusableFrame`."""
        if (rgb_size, aux_size) == (self.rgb_size, self.aux_size):
            return self
        self.check_sizes(rgb_size, aux_size, modality)
        return self.remember(Rig._resized, rgb_size, aux_size)

    def overlap(self) -> float:
        """The share of the RGB image that the second camera sees."""
        shares = (self.project(pixel_grid(self.rgb_size, (64, 64))) + 0.5) / self.aux_size
        return float(((shares >= 0) & (shares <= 1)).all(axis=-1).mean())

    def check_sizes(self, rgb_size: Size, aux_size: Size | None, modality: str) -> None:
        cameras = (("RGB", rgb_size, self.rgb_size), (modality, aux_size, self.aux_size))
        for name, size, calibrated in cameras:
            if size is not None and not same_aspect(size, calibrated):
                raise UnusableFrame(
                    f"The {name} image is {size_text(size)}, but the rig file is for "
                    f"{size_text(calibrated)}. Set the camera to that size, or calibrate again."
                )

    def _resized(self, rgb_size: Size, aux_size: Size) -> "Rig":
        before, after = scaling(rgb_size, self.rgb_size), scaling(self.aux_size, aux_size)
        cameras = self.cameras and CalibratedPair(
            resized_camera(self.cameras.rgb, rgb_size),
            resized_camera(self.cameras.aux, aux_size),
            self.cameras.rgb_to_aux,
        )
        project = self.project
        return Rig(
            rgb_size, aux_size, lambda at: transform(after, project(transform(before, at))), cameras
        )


def resized_camera(camera: Camera, size: Size) -> Camera:
    return replace(camera, size=size, matrix=scaling(camera.size, size) @ camera.matrix)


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


def check_same_view(rgb_size: Size, aux_size: Size, modality: Modality) -> None:
    """Raises `UnusableFrame` for images that cannot be showing the same view."""
    if not same_aspect(rgb_size, aux_size):
        raise UnusableFrame(
            f"The RGB image is {size_text(rgb_size)} and the {modality} image is "
            f"{size_text(aux_size)}: their aspects differ, so they do not show the same view. "
            f"{MODALITIES[modality].registration_advice}, or set `aligned` if they do match "
            "edge to edge."
        )
