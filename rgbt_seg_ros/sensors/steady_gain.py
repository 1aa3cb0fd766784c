"""Thermal gain for a stream: still while things move through the view, instant when it changes."""

import math

import numpy as np

from .normalise import ThermalGain, measure_gain

_SAMPLES = 3000
_GLIDE_S = 1.0
_UNSTAMPED_PERIOD_S = 1 / 30
_STILL_SHARE = 0.7
"""While this much of the view stays as it was, what changed is an object and not the scene."""
_NEW_SCENE = 0.1
"""How far, in spreads, the rest of the view has moved when the gain follows at once."""


class SteadyGain:
    """One for each thermal stream. It has no clock of its own, so a replay gives the same gains."""

    def __init__(self) -> None:
        self._last: tuple[ThermalGain, np.ndarray, int] | None = None

    def reset(self) -> None:
        self._last = None

    @np.errstate(invalid="ignore")
    def update(self, thermal: np.ndarray, stamp_ns: int) -> ThermalGain:
        """The gain for the stream's next frame. `blank` describes this frame alone."""
        step = max(1, int((thermal.size / _SAMPLES) ** 0.5))
        samples = thermal[::step, ::step].copy()
        gain = measure_gain(thermal)
        if self._last and not gain.blank:
            held, before, before_ns = self._last
            same_camera = (before.shape, before.dtype) == (samples.shape, samples.dtype)
            if same_camera and not held.blank and stamp_ns >= before_ns:
                elapsed_s = (stamp_ns - before_ns) / 1e9 or _UNSTAMPED_PERIOD_S
                gain = _follow(held, gain, samples.astype(np.float32) - before, elapsed_s)
        self._last = gain, samples, stamp_ns
        return gain


def _follow(
    held: ThermalGain, measured: ThermalGain, changes: np.ndarray, elapsed_s: float
) -> ThermalGain:
    changes = np.sort(changes[np.isfinite(changes)])
    if not changes.size:
        return measured
    # What all pixels share is the sensor's own drift or shutter step: lagging it would flicker.
    offset = float(changes[changes.size // 2])
    moved = float(np.sort(np.abs(changes - offset))[int(_STILL_SHARE * changes.size)])
    novelty = min(1.0, moved / (_NEW_SCENE * min(held.spread, measured.spread)))
    kept = math.exp(-elapsed_s / _GLIDE_S) * (1 - novelty**4)
    contrast, held_contrast = measured.scale("contrast"), held.scale("contrast")
    return ThermalGain(
        median=measured.median + kept * (held.median + offset - measured.median),
        spread=measured.spread * (held.spread / measured.spread) ** kept,
        contrast=contrast * (held_contrast / contrast) ** kept,
    )
