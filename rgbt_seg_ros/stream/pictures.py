"""Decodes a sensor's frames, and judges whether they show anything."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UserError
from ..pairing import SECOND, Frame
from ..sensors.messages import decode_aux, decode_rgb
from ..sensors.normalise import ThermalGain
from ..sensors.steady_gain import SteadyGain
from .liveness import PROBATION_FRAMES

_BLANK_RGB_RANGE = 24
_DARK_MEDIAN, _SATURATED_MEDIAN = 30, 245
_LEAST_VALID_DEPTH = 0.01
_LOG_EVERY_NS = 5 * SECOND


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray
    blank: bool
    gain: ThermalGain | None = None
    exposure: str | None = None
    """'dark' or 'saturated', for RGB that is either."""


class Camera:
    """One sensor's frames as pictures. `kind` is rgb, thermal or depth."""

    def __init__(self, kind: str, rgb_bit_depth: int) -> None:
        self.kind = kind
        self.name = "RGB" if kind == "rgb" else kind
        self.decoded = self.skipped = 0
        self.error = ""
        """Why the last unusable message was skipped."""
        self.fault: str | None = None
        """Why this sensor's pictures are not to be trusted, until several good ones have come."""
        self._bit_depth = rgb_bit_depth
        self._gain = SteadyGain()
        self._good_in_a_row = self._broken_in_a_row = 0
        self._logged_ns: int | None = None
        self._last: tuple[Frame, Picture | None] | None = None

    def accepts(self, message: Any, arrival_ns: int) -> bool:
        """Whether the message holds all its bytes. Its stamp is not to be believed otherwise."""
        needed = 0 if hasattr(message, "format") else message.step * message.height
        if len(message.data) >= max(needed, 1):
            return True
        return self._decode(message, arrival_ns) is not None

    def look(self, frame: Frame) -> Picture | None:
        """The frame's picture, or None if it cannot be decoded. It may serve twice in a row."""
        if self._last is None or self._last[0] is not frame:
            self._last = frame, self.examine(frame.message, frame.stamp_ns, frame.arrival_ns)
        return self._last[1]

    def examine(self, message: Any, stamp_ns: int, arrival_ns: int) -> Picture | None:
        pixels = self._decode(message, arrival_ns)
        picture = None if pixels is None else self._assess(pixels, stamp_ns)
        self.decoded += picture is not None
        self._judge(picture)
        return picture

    def _decode(self, message: Any, arrival_ns: int) -> np.ndarray | None:
        try:
            if self.kind == "rgb":
                return decode_rgb(message, self._bit_depth)
            return decode_aux(message, self.kind)
        except UserError as error:
            self.skipped, self.error = self.skipped + 1, str(error)
            if self._logged_ns is None or arrival_ns - self._logged_ns >= _LOG_EVERY_NS:
                self._logged_ns = arrival_ns
                logging.getLogger(__name__).warning(
                    "Skipped an unusable %s message (%d so far). %s", self.name, self.skipped, error
                )
            return None

    def _assess(self, pixels: np.ndarray, stamp_ns: int) -> Picture:
        if self.kind == "thermal":
            gain = self._gain.update(pixels, stamp_ns)
            return Picture(pixels, gain.blank, gain)
        step = max(1, max(pixels.shape) // 64)
        sample = pixels[::step, ::step]
        if self.kind == "depth":
            valid = np.isfinite(sample) & (sample > 0)
            return Picture(pixels, bool(valid.mean() < _LEAST_VALID_DEPTH))
        counts = np.bincount(sample[..., 1].ravel()).cumsum()
        low, median, high = counts.searchsorted(counts[-1] * np.array([0.002, 0.5, 0.998]))
        exposure = "dark" if median < _DARK_MEDIAN else None
        exposure = "saturated" if median > _SATURATED_MEDIAN else exposure
        return Picture(pixels, bool(high - low < _BLANK_RGB_RANGE), exposure=exposure)

    def _judge(self, picture: Picture | None) -> None:
        self._broken_in_a_row = 0 if picture else self._broken_in_a_row + 1
        self._good_in_a_row = self._good_in_a_row + 1 if picture and not picture.blank else 0
        if picture and picture.blank:
            self.fault = f"is blank and {picture.exposure}" if picture.exposure else "is blank"
        elif self._broken_in_a_row >= PROBATION_FRAMES:
            self.fault = f"cannot be decoded: {self.error.rstrip('.')}"
        elif self._good_in_a_row >= PROBATION_FRAMES:
            self.fault = None
