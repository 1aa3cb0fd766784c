"""Decodes a sensor's frames, and judges whether they show anything."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import UnusableFrame
from ..sensors.messages import decode_aux, decode_rgb
from ..sensors.normalise import INDOOR_RANGE_M, DepthRange, ThermalGain
from ..sensors.steady_gain import SteadyGain
from .content import DepthContent, ThermalContent, sample_of, without_speckle
from .sensor_state import PictureFault, SensorState

_BLANK_RGB_RANGE = 24
_DARK_MEDIAN, _SATURATED_MEDIAN = 30, 245
_BIT_DEPTHS = (10, 12, 14, 16)


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray
    fault: PictureFault | None = None
    gain: ThermalGain | None = None
    exposure: str | None = None
    """'dark' or 'saturated', for RGB that is either."""


class RgbReader:
    """At a `bit_depth` of 16, images take the least depth that has held them all so far."""

    def __init__(self, bit_depth: int) -> None:
        self._depths: tuple[int, ...] = _BIT_DEPTHS if bit_depth == 16 else (bit_depth,)

    def __call__(self, message: Any) -> np.ndarray:
        depths = self._depths
        while True:
            try:
                pixels = decode_rgb(message, depths[0])
            except UnusableFrame:
                if not (depths := depths[1:]):
                    raise
            else:
                self._depths = depths
                return pixels


class Decoder:
    """One sensor's messages as pictures. `kind` is rgb, thermal or depth."""

    def __init__(
        self, kind: str, rgb_bit_depth: int = 16, depth_range_m: DepthRange = INDOOR_RANGE_M
    ) -> None:
        self.kind, self._read_rgb, self._gain = kind, RgbReader(rgb_bit_depth), SteadyGain()
        self._heat, self._distances = ThermalContent(), DepthContent(depth_range_m)

    def check_whole(self, message: Any) -> None:
        """Raises `UnusableFrame` if bytes are missing. Its stamp is not to be believed then."""
        needed = 0 if hasattr(message, "format") else message.step * message.height
        if len(message.data) < max(needed, 1):
            self._pixels(message)

    def picture(self, message: Any, stamp_ns: int) -> Picture:
        """Raises `UnusableFrame`."""
        return self.assess(self._pixels(message), stamp_ns)

    def assess(self, pixels: np.ndarray, stamp_ns: int) -> Picture:
        if self.kind == "rgb":
            return _rgb_picture(pixels)
        if self.kind == "depth":
            depth = self._distances.in_standard_units(pixels)
            fault = self._distances.fault(depth)
            return Picture(depth if fault else without_speckle(depth), fault)
        gain = self._gain.update(pixels, stamp_ns)
        blank = SensorState.BLANK, "is blank"
        return Picture(pixels, blank if gain.blank else self._heat.fault(pixels), gain)

    def _pixels(self, message: Any) -> np.ndarray:
        return self._read_rgb(message) if self.kind == "rgb" else decode_aux(message, self.kind)


def _rgb_picture(pixels: np.ndarray) -> Picture:
    counts = np.bincount(sample_of(pixels)[..., 1].ravel()).cumsum()
    low, median, high = counts.searchsorted(counts[-1] * np.array([0.002, 0.5, 0.998]))
    exposure = "dark" if median < _DARK_MEDIAN else None
    exposure = "saturated" if median > _SATURATED_MEDIAN else exposure
    blank = SensorState.BLANK, f"is blank and {exposure}" if exposure else "is blank"
    return Picture(pixels, blank if high - low < _BLANK_RGB_RANGE else None, exposure=exposure)
