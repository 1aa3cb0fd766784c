"""Decodes a sensor's frames, and judges whether they show anything."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..sensors.messages import decode_aux, decode_rgb
from ..sensors.normalise import ThermalGain
from ..sensors.steady_gain import SteadyGain

_BLANK_RGB_RANGE = 24
_DARK_MEDIAN, _SATURATED_MEDIAN = 30, 245
_LEAST_VALID_DEPTH = 0.01


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray
    blank: bool
    gain: ThermalGain | None = None
    exposure: str | None = None
    """'dark' or 'saturated', for RGB that is either."""


class Decoder:
    """One sensor's messages as pictures. `kind` is rgb, thermal or depth."""

    def __init__(self, kind: str, rgb_bit_depth: int) -> None:
        self.kind, self._bit_depth = kind, rgb_bit_depth
        self._gain = SteadyGain()
        self._assess = {"rgb": _rgb_picture, "thermal": self._thermal, "depth": _depth_picture}[
            kind
        ]

    def check_whole(self, message: Any) -> None:
        """Raises `UnusableFrame` if bytes are missing. Its stamp is not to be believed then."""
        needed = 0 if hasattr(message, "format") else message.step * message.height
        if len(message.data) < max(needed, 1):
            self._pixels(message)

    def picture(self, message: Any, stamp_ns: int) -> Picture:
        """Raises `UnusableFrame`."""
        return self._assess(self._pixels(message), stamp_ns)

    def _pixels(self, message: Any) -> np.ndarray:
        if self.kind == "rgb":
            return decode_rgb(message, self._bit_depth)
        return decode_aux(message, self.kind)

    def _thermal(self, pixels: np.ndarray, stamp_ns: int) -> Picture:
        gain = self._gain.update(pixels, stamp_ns)
        return Picture(pixels, gain.blank, gain)


def _depth_picture(pixels: np.ndarray, stamp_ns: int) -> Picture:
    sample = _sample(pixels)
    valid = np.isfinite(sample) & (sample > 0)
    return Picture(pixels, bool(valid.mean() < _LEAST_VALID_DEPTH))


def _rgb_picture(pixels: np.ndarray, stamp_ns: int) -> Picture:
    counts = np.bincount(_sample(pixels)[..., 1].ravel()).cumsum()
    low, median, high = counts.searchsorted(counts[-1] * np.array([0.002, 0.5, 0.998]))
    exposure = "dark" if median < _DARK_MEDIAN else None
    exposure = "saturated" if median > _SATURATED_MEDIAN else exposure
    return Picture(pixels, bool(high - low < _BLANK_RGB_RANGE), exposure=exposure)


def _sample(pixels: np.ndarray) -> np.ndarray:
    step = max(1, max(pixels.shape) // 64)
    return pixels[::step, ::step]
