"""From pairs of images, and any points that the user matched, to a mapping or an honest "no"."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import UserError
from ...sensors.geometry import pixel_grid, size_text
from ..rig import Mapping
from ..rig_files import mapping_text
from .edges import search
from .fitting import Fit, fit
from .greys import Greys, size_with
from .tiles import Matches, match_tiles

MIN_FRAMES = 8
MIN_POINTS = 3

_LEVELS = (160 * 120, 160 * 120, 320 * 240, 320 * 240)
_MIN_TILES, _MIN_TILE_SHARE = 8, 0.3
_TOLERANCE = 4 / 800
"""Of the RGB image's diagonal: 4 pixels at 640x480, one cell of the network's output."""


class UnsureError(UserError):
    """The recording does not show the mapping well enough."""


@dataclass(frozen=True)
class Calibration:
    fit: Fit
    evidence: str

    @property
    def residual_px(self) -> float:
        """The median distance, in RGB pixels, that the mapping leaves between matches."""
        return float(np.median(self.fit.errors))

    def summary(self) -> list[str]:
        return [
            f"Model: {self.fit.model}",
            f"Residual: {self.residual_px:.1f} px in the RGB image",
            f"Overlap: {self.fit.mapping.rig().overlap():.0%} of the RGB image",
            f"From {self.evidence}.",
        ]

    def text(self) -> str:
        """A rig file's content."""
        return "".join(f"# {line}\n" for line in self.summary()) + mapping_text(self.fit.mapping)


def estimate(greys: Greys, points: np.ndarray | None = None) -> Calibration:
    """`points` is N x 4: x and y in the RGB image, then x and y in the second one."""
    if points is None:
        return _from_edges(greys, None)
    by_hand = _from_points(greys, points)
    try:
        refined = _from_edges(greys, by_hand.fit.mapping)
    except UnsureError:
        return by_hand
    misses = np.linalg.norm(refined.fit.mapping.to_rgb(points[:, 2:]) - points[:, :2], axis=1)
    return refined if misses.mean() < 3 * _tolerance_px(greys) else by_hand


def _from_edges(greys: Greys, start: Mapping | None) -> Calibration:
    if len(greys.rgb) < MIN_FRAMES:
        raise UnsureError(f"It has {len(greys.rgb)} different frames and needs {MIN_FRAMES}.")
    mapping = start or Mapping(greys.rgb_size, greys.aux_size, search(greys))
    tolerance_px = _tolerance_px(greys)
    for pixels in _LEVELS:
        # Any model that helps may follow the edges outwards; the result is held to the simplest.
        matches = _match(greys, mapping, pixels)
        mapping = _fit(greys, matches, tolerance_px / 8).mapping
    result = _fit(greys, matches, tolerance_px)
    agreeing = int((result.errors < 2 * tolerance_px).sum())
    if agreeing < max(_MIN_TILES, _MIN_TILE_SHARE * matches.tried):
        raise UnsureError(
            f"Only {agreeing} of {matches.tried} parts of the view agree on a mapping."
        )

    halves = (
        _fit(greys, _match(half, mapping, _LEVELS[-1], 3), tolerance_px, result.model).mapping
        for half in greys.halves()
    )
    apart_px = _mean_distance_px(*halves)
    if not apart_px < 1.5 * tolerance_px:
        raise UnsureError(f"Two halves of the frames give mappings {apart_px:.1f} pixels apart.")
    return Calibration(
        result,
        f"edges in {len(greys.rgb)} frames: {agreeing} of {matches.tried} parts of the view agree, "
        f"and two halves of the frames give mappings {apart_px:.1f} px apart",
    )


def _from_points(greys: Greys, points: np.ndarray) -> Calibration:
    if len(points) < MIN_POINTS:
        raise UserError(f"Give at least {MIN_POINTS} points, so that they can be checked.")
    sizes = np.array([*greys.rgb_size, *greys.aux_size])
    for number, point in enumerate(points, 1):
        if not ((point >= -0.5) & (point <= sizes)).all():
            raise UserError(
                f"Point {number} lies outside the images: the RGB one is "
                f"{size_text(greys.rgb_size)} and the other {size_text(greys.aux_size)}."
            )
    rgb_reach, aux_reach = np.linalg.norm(np.ptp(points, axis=0).reshape(2, 2), axis=1)
    shares = rgb_reach / np.hypot(*greys.rgb_size), aux_reach / np.hypot(*greys.aux_size)
    if max(shares) < 0.25 or min(shares) < 0.05:
        raise UserError("The points are too close together. Spread them over the view.")
    # A click in a coarse image is only good to one of its pixels.
    tolerance_px = max(_tolerance_px(greys), rgb_reach / aux_reach)
    result = _fit(greys, Matches(points[:, :2], points[:, 2:], len(points)), tolerance_px)
    if result.errors.max() > 3 * tolerance_px:
        raise UserError(
            f"The points disagree: point {result.errors.argmax() + 1} is {result.errors.max():.0f} "
            "pixels from where the best fit puts it. Correct it, or give more points."
        )
    return Calibration(result, f"your {len(points)} points alone; the edges did not confirm them")


def _match(greys: Greys, mapping: Mapping, pixels: int, needed: int = _MIN_TILES) -> Matches:
    matches = match_tiles(greys, mapping.rig(), size_with(pixels, greys.rgb_size))
    if len(matches.rgb_points) < needed:
        raise UnsureError(
            f"The cameras share clear edges in only {len(matches.rgb_points)} parts of the view."
        )
    return matches


def _fit(greys: Greys, matches: Matches, tolerance_px: float, model: str | None = None) -> Fit:
    return fit(
        greys.rgb_size, greys.aux_size, matches.rgb_points, matches.aux_points, tolerance_px, model
    )


def _mean_distance_px(first: Mapping, second: Mapping) -> float:
    """Over the part of the RGB image that the second camera sees."""
    grid = pixel_grid(first.rgb_size, (48, 48)).reshape(-1, 2)
    in_aux = first.to_aux(grid)
    seen = ((in_aux >= 0) & (in_aux < first.aux_size)).all(axis=1)
    distances = np.linalg.norm(second.to_rgb(in_aux[seen]) - grid[seen], axis=1)
    return float(distances.mean()) if seen.any() else np.inf


def _tolerance_px(greys: Greys) -> float:
    return _TOLERANCE * float(np.hypot(*greys.rgb_size))
