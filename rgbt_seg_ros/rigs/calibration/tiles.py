"""Local matches: how far the edges in each tile of the RGB image are from the second camera's."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from ...sensors.geometry import Box, Size, resize, scaling, transform
from ..alignment import vertex
from ..rig import Rig
from ..warping import warp
from .edges import edge_fields
from .greys import Greys

_TILES = 48
_REACH = 6
_CLEAR_PEAK = 4.0
"""In standard deviations of the score that the same frames get when paired wrongly."""


@dataclass(frozen=True)
class Matches:
    rgb_points: np.ndarray
    aux_points: np.ndarray
    tried: int
    """The number of tiles, with a clear match or without."""


def match_tiles(greys: Greys, rig: Rig, size: Size) -> Matches:
    """Compares at `size`, within a few pixels of where `rig` puts the second image."""
    whole = Box(0, 0, *rig.rgb_size)
    seen = warp(np.ones_like(greys.aux[0]), rig, whole, size)
    rgb_fields = _channels_last(edge_fields([resize(grey, size) for grey in greys.rgb]))
    aux_fields = _channels_last(edge_fields([warp(grey, rig, whole, size) for grey in greys.aux]))
    aux_fields *= cv2.erode(seen, np.ones((7, 7), np.uint8))[..., None]
    aux_fields = np.pad(aux_fields, ((_REACH, _REACH), (_REACH, _REACH), (0, 0)))

    tiles = [tile for tile in _tiles(Box(*cv2.boundingRect(seen))) if tile.crop(seen).mean() > 0.6]
    found = []
    for tile in tiles:
        window = Box(tile.x, tile.y, tile.width + 2 * _REACH, tile.height + 2 * _REACH)
        shift = _peak(tile.crop(rgb_fields), window.crop(aux_fields))
        if shift is not None:
            centre = np.array([tile.x + (tile.width - 1) / 2, tile.y + (tile.height - 1) / 2])
            found.append((centre, centre + shift))
    points = transform(scaling(size, rig.rgb_size), np.reshape(found, (-1, 2, 2)))
    aux_points = rig.project(points[:, 1])
    finite = np.isfinite(aux_points).all(axis=1)
    return Matches(points[finite, 0], aux_points[finite], len(tiles))


def _channels_last(fields: np.ndarray) -> np.ndarray:
    frames, height, width, _ = fields.shape
    return fields.transpose(1, 2, 0, 3).reshape(height, width, 2 * frames)


def _tiles(area: Box) -> list[Box]:
    side = max(12.0, (area.width * area.height / _TILES) ** 0.5)
    xs, ys = (
        np.linspace(start, start + length, round(length / side) + 1).astype(int).tolist()
        for start, length in ((area.x, area.width), (area.y, area.height))
    )
    return [Box(x, y, x2 - x, y2 - y) for x, x2 in pairwise(xs) for y, y2 in pairwise(ys)]


def _peak(tile: np.ndarray, window: np.ndarray) -> np.ndarray | None:
    """The shift at which the two agree best over all frames, if it stands out."""
    height, width, channels = tile.shape
    span = 2 * _REACH + 1
    rows, window_rows = tile.reshape(height, -1), window.reshape(window.shape[0], -1)
    scores = np.empty((span, span))
    for dx in range(span):
        row_pairs = rows @ window_rows[:, dx * channels : (dx + width) * channels].T
        scores[:, dx] = [row_pairs.trace(dy) for dy in range(span)]
    dy, dx = divmod(int(scores.argmax()), span)
    if not (0 < dx < span - 1 and 0 < dy < span - 1):
        return None
    shifted = window[dy : dy + height, dx : dx + width]
    by_channel = tile.reshape(-1, channels).T @ shifted.reshape(-1, channels)
    by_frame = by_channel[0::2, 0::2] + by_channel[1::2, 1::2]
    chance = np.sqrt(np.mean(by_frame[~np.eye(len(by_frame), dtype=bool)] ** 2) * len(by_frame))
    if scores[dy, dx] <= _CLEAR_PEAK * chance:
        return None
    across, down = scores[dy, dx - 1 : dx + 2], scores[dy - 1 : dy + 2, dx]
    return np.array([dx + vertex(*across), dy + vertex(*down)]) - _REACH
