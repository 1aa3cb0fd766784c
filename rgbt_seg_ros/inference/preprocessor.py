"""Two cameras' arrays to the two arrays that a network takes. Needs a card and no back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.modalities import MODALITIES, Modality
from ..models.card import ModelCard
from ..rigs.rig import Rig, check_registrable
from ..rigs.warping import stretch, warp
from ..sensors.geometry import Box, Letterbox, Size, check_size, size_of
from ..sensors.normalise import NO_DATA, ThermalGain
from ..sensors.thermal import crop_telemetry, thermal_plane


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
        if rig is not None and aligned:
            raise UserError("The images are declared aligned and have a rig file too. Choose one.")
        self.card, self.rig, self.aligned = card, rig, aligned
        self.roi = None if roi is None else _checked_roi(roi)

    def __call__(
        self,
        rgb: np.ndarray | None,
        aux: np.ndarray | None,
        *,
        gain: ThermalGain | None = None,
        size: Size | None = None,
    ) -> NetworkInputs:
        """`aux` is the card's second sensor, and `size` the RGB geometry when `rgb` is None."""
        if rgb is not None:
            size = size_of(_checked_rgb(rgb))
        elif aux is None:
            raise UserError(f"There is no image: give RGB, {self.card.modality} or both.")
        aux, size = self._checked(aux, size)
        letterbox = Letterbox.fit(size, self.card.input_size, self.roi)
        width, height = self.card.input_size
        rgb = np.zeros((height, width, 3), np.uint8) if rgb is None else letterbox.to_input(rgb)
        if aux is None:
            plane = np.zeros((height, width), np.uint8)
        else:
            plane = self._greys(aux, size, letterbox.region, letterbox.box.size, gain)
            plane = letterbox.box.pad(plane, self.card.input_size)
        return NetworkInputs(np.ascontiguousarray(rgb), np.ascontiguousarray(plane), letterbox)

    def register(
        self, aux: np.ndarray, size: Size, gain: ThermalGain | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """New planes of the RGB frame's size: the sensor's greys, and 255 where it saw, else 0."""
        checked, size = self._checked(aux, size)
        assert checked is not None
        whole = Box(0, 0, *size)
        greys = self._greys(checked, size, whole, size, gain)
        if self.card.normalisation == "camera":
            # Black is a measurement here, so the greys cannot say where the camera saw.
            measured = np.isfinite(checked).astype(np.uint8) * 255
            return greys.copy(), self._move(measured, size, whole, size, nearest=True)
        return greys, cv2.threshold(greys, NO_DATA, 255, cv2.THRESH_BINARY)[1]

    def check_sizes(self, rgb_size: Size, aux_size: Size | None) -> None:
        """Raises `UnusableFrame` if images of these sizes do not fit the rig or the region."""
        Letterbox.fit(rgb_size, self.card.input_size, self.roi)
        check_registrable(rgb_size, aux_size, self.card.modality, self.rig, self.aligned)

    def _checked(self, aux: np.ndarray | None, size: Size | None) -> tuple[np.ndarray | None, Size]:
        """The second sensor as one plane, and the RGB geometry, once they are known to fit."""
        modality = self.card.modality
        if aux is not None:
            aux = _checked_aux(aux, modality)
            # An image of the RGB frame's or the rig's own size has no rows to spare.
            whole = self.rig.aux_size if self.rig else size
            if not MODALITIES[modality].measures_distance and size_of(aux) != whole:
                aux = crop_telemetry(aux)
            size = size or (self.rig.rgb_size if self.rig else size_of(aux))
        assert size is not None
        size = (int(size[0]), int(size[1]))
        check_size(size)
        check_registrable(
            size, None if aux is None else size_of(aux), modality, self.rig, self.aligned
        )
        return aux, size

    def _greys(
        self, aux: np.ndarray, frame_size: Size, region: Box, size: Size, gain: ThermalGain | None
    ) -> np.ndarray:
        if MODALITIES[self.card.modality].measures_distance:
            # Mixing depths would invent surfaces at every edge and hole.
            moved = self._move(aux, frame_size, region, size, nearest=True)
            return self.card.normalise(moved)
        return self._move(self.card.normalise(aux, gain), frame_size, region, size)

    def _move(
        self, image: np.ndarray, frame_size: Size, region: Box, size: Size, nearest: bool = False
    ) -> np.ndarray:
        if self.rig:
            return warp(image, self.rig, region, size, nearest)
        return stretch(image, frame_size, region, size, nearest)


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
