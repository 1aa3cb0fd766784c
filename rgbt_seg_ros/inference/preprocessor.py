"""Two cameras' arrays to the two arrays that a network takes. Needs a card and no back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.modalities import MODALITIES, Modality
from ..models.card import ModelCard
from ..rigs.rig import Rig, check_same_view
from ..rigs.warping import warp, warp_depth
from ..sensors.geometry import Box, Letterbox, Size, check_size, resize, size_of
from ..sensors.normalise import NO_DATA, ThermalGain
from ..sensors.thermal import crop_telemetry, thermal_plane

_REPROJECTED_PIXELS = 320 * 240
"""Depth is reprojected at half of any larger input's size, at which the network labels anyway."""


@dataclass(frozen=True, eq=False)
class NetworkInputs:
    rgb: np.ndarray
    aux: np.ndarray
    """Both are contiguous uint8 at the card's input size, and may be the caller's own arrays."""
    letterbox: Letterbox


class Preprocessor:
    """Checks, normalises, registers and letterboxes. An absent sensor and padding are zeros."""

    def __init__(
        self,
        card: ModelCard,
        rig: Rig | None = None,
        roi: Sequence[int] | None = None,
        aligned: bool = False,
    ) -> None:
        refuse_rig_with_aligned(rig, aligned)
        self.card, self.rig, self.aligned = card, rig, aligned
        self.roi = None if roi is None else _checked_roi(roi)
        self._same_view = lru_cache(maxsize=8)(Rig.same_view)

    def __call__(
        self,
        rgb: np.ndarray | None,
        aux: np.ndarray | None,
        *,
        gain: ThermalGain | None = None,
        size: Size | None = None,
        rig: Rig | None = None,
    ) -> NetworkInputs:
        """`aux` is the card's second sensor, and `size` the RGB geometry when `rgb` is None.

        `rig` replaces the preprocessor's own for this call.
        """
        if rgb is not None:
            size = size_of(_checked_rgb(rgb))
        elif aux is None:
            raise UserError(f"There is no image: give RGB, {self.card.modality} or both.")
        if aux is not None:
            aux, rig = self.checked(aux, size, rig)
            size = rig.rgb_size
        assert size is not None
        check_size(size)
        letterbox = Letterbox.fit(size, self.card.input_size, self.roi)
        width, height = self.card.input_size
        rgb = np.zeros((height, width, 3), np.uint8) if rgb is None else letterbox.to_input(rgb)
        if aux is None or rig is None:
            plane = np.zeros((height, width), np.uint8)
        else:
            plane = self._greys(aux, rig, letterbox.region, letterbox.box.size, gain)
            plane = letterbox.box.pad(plane, self.card.input_size)
        return NetworkInputs(np.ascontiguousarray(rgb), np.ascontiguousarray(plane), letterbox)

    def register(
        self, aux: np.ndarray, size: Size, gain: ThermalGain | None = None, rig: Rig | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """New planes of the RGB frame's size: the sensor's greys, and 255 where it saw, else 0."""
        aux, rig = self.checked(aux, size, rig)
        whole = Box(0, 0, *rig.rgb_size)
        greys = self._greys(aux, rig, whole, whole.size, gain)
        if self.card.normalisation == "camera":
            # Black is a measurement here, so the greys cannot say where the camera saw.
            measured = np.isfinite(aux).astype(np.uint8) * 255
            return greys.copy(), warp(measured, rig, whole, whole.size, nearest=True)
        return greys, cv2.threshold(greys, NO_DATA, 255, cv2.THRESH_BINARY)[1]

    def check_rgb_size(self, size: Size) -> None:
        """Raises `UnusableFrame` if the region of interest does not fit."""
        Letterbox.fit(size, self.card.input_size, self.roi)

    def checked(
        self, aux: np.ndarray, size: Size | None, rig: Rig | None = None
    ) -> tuple[np.ndarray, Rig]:
        """The second sensor as one plane, and the rig that puts it on an RGB frame of `size`."""
        modality, rig = self.card.modality, rig or self.rig
        aux = _checked_aux(aux, modality)
        # An image of the RGB frame's or the rig's own size has no rows to spare.
        whole = rig.aux_size if rig else size
        if not MODALITIES[modality].measures_distance and size_of(aux) != whole:
            aux = crop_telemetry(aux)
        width, height = size or (rig.rgb_size if rig else size_of(aux))
        size = int(width), int(height)
        check_size(size)
        if rig:
            return aux, rig.fitted(size, size_of(aux), modality)
        if not self.aligned:
            check_same_view(size, size_of(aux), modality)
        return aux, self._same_view(size, size_of(aux))

    def _greys(
        self, aux: np.ndarray, rig: Rig, region: Box, size: Size, gain: ThermalGain | None
    ) -> np.ndarray:
        if not MODALITIES[self.card.modality].measures_distance:
            return warp(self.card.normalise(aux, gain), rig, region, size)
        halved = rig.cameras and size[0] * size[1] > _REPROJECTED_PIXELS and min(size) > 1
        moved = warp_depth(aux, rig, region, (size[0] // 2, size[1] // 2) if halved else size)
        return resize(self.card.normalise(moved), size, nearest=True)


def refuse_rig_with_aligned(rig: object, aligned: bool) -> None:
    if rig and aligned:
        raise UserError("The images are declared aligned and have a rig file too. Choose one.")


def _checked_rgb(rgb: np.ndarray) -> np.ndarray:
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,):
        raise UserError(f"The RGB image must be an HxWx3 uint8 array, not {_described(rgb)}.")
    return rgb


def _checked_aux(aux: np.ndarray, modality: Modality) -> np.ndarray:
    sensor = MODALITIES[modality]
    if not (
        isinstance(aux, np.ndarray)
        and aux.dtype.name in sensor.array_types
        and (aux.ndim == 2 or (aux.ndim == 3 and aux.shape[2] in sensor.array_channels))
    ):
        raise UserError(f"The {modality} image must be {sensor.array_text}, not {_described(aux)}.")
    check_size(size_of(aux))
    aux = aux.astype(aux.dtype.newbyteorder("="), copy=False)
    return thermal_plane(aux)


def _checked_roi(roi: Sequence[int]) -> Box:
    whole_numbers = len(roi) == 4 and all(isinstance(value, Integral) for value in roi)
    if not whole_numbers or min(roi[:2]) < 0 or min(roi[2:]) < 1:
        raise UserError(
            f"The region of interest must be x, y, width and height in whole pixels, not {roi}."
        )
    return Box(*map(int, roi))


def _described(image: object) -> str:
    if isinstance(image, np.ndarray):
        return f"{'x'.join(map(str, image.shape))} {image.dtype}"
    return f"a {type(image).__name__}"
