"""Edges in a form that two kinds of camera share, and the coarse search that matches them."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...sensors.geometry import Size, resize, scaling
from .greys import Greys, size_with

_SEARCH_PIXELS = 112 * 84
_VIEW_RATIOS = np.geomspace(0.3, 2.2, 51)
"""The second camera's view against the RGB camera's, by their diagonals."""
_ROLLS_DEGREES = (-7.5, -5.0, -2.5, 0.0, 2.5, 5.0, 7.5)
_MAX_SHIFT = 0.33


def edge_fields(greys: Sequence[np.ndarray]) -> np.ndarray:
    """Frames x H x W x 2: the direction of each edge, as a doubled angle.

    Doubling makes dark-to-light and light-to-dark alike, since warm need not be bright. What stays
    the same in all frames is taken out: a bonnet, a border or fixed-pattern noise belongs to one
    camera, and would hold the match in place.
    """
    fields = np.empty((len(greys), *greys[0].shape, 2), np.float32)
    for field, grey in zip(fields, greys, strict=True):
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
        dx, dy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
        xx, yy = dx * dx, dy * dy
        energy = xx + yy
        # Faint and strong edges count nearly alike, but noise counts for little.
        weight = 1 / (energy + (2 * np.sqrt(energy).mean() ** 2 + 1).astype(np.float32))
        direction = cv2.merge([(xx - yy) * weight, 2 * dx * dy * weight])
        field[:] = direction - cv2.blur(direction, (9, 9))
    fields -= fields.mean(axis=0)
    return fields


def search(greys: Greys) -> np.ndarray:
    """The scale, roll and shift that match best, as a homography from `aux` to `rgb`."""
    rgb_size, aux_size = greys.rgb_size, greys.aux_size
    small = size_with(_SEARCH_PIXELS, rgb_size)
    canvas = tuple(cv2.getOptimalDFTSize(int(side * (1 + 2 * _MAX_SHIFT))) for side in small)
    reach = [int(side * _MAX_SHIFT) for side in small]
    dx, dy = (np.arange(-limit, limit + 1) for limit in reach)

    rgb_fields = edge_fields([resize(grey, small) for grey in greys.rgb])
    rolled = [_centring(small, canvas, roll) for roll in _ROLLS_DEGREES]
    rgb_spectra = np.stack([_spectra(rgb_fields, to_canvas, canvas) for to_canvas in rolled], 1)
    best_score, best = -np.inf, scaling(aux_size, rgb_size)
    for ratio in _VIEW_RATIOS:
        scale = ratio * np.hypot(*small) / np.hypot(*aux_size)
        size = size_with(scale**2 * aux_size[0] * aux_size[1], aux_size)
        centred = _centring(size, canvas, 0)
        fields = edge_fields([resize(grey, size) for grey in greys.aux])
        spectra = _spectra(fields, centred, canvas)
        products = rgb_spectra @ spectra.conj()[..., None]
        scores = np.fft.ifft2(products[..., 0].T.reshape(-1, *canvas[::-1])).real[:, dy][:, :, dx]
        scores /= scores.std() + 1e-9
        if scores.max() > best_score:
            roll, row, column = np.unravel_index(scores.argmax(), scores.shape)
            centred[:2, 2] += dx[column], dy[row]
            on_small = np.linalg.inv(rolled[roll]) @ centred @ scaling(aux_size, size)
            best_score, best = scores.max(), scaling(small, rgb_size) @ on_small
    return best


def _centring(size: Size, canvas: tuple[int, ...], roll_degrees: float) -> np.ndarray:
    centre = (size[0] // 2, size[1] // 2)
    matrix = np.vstack([cv2.getRotationMatrix2D(centre, roll_degrees, 1), (0, 0, 1)])
    matrix[:2, 2] += canvas[0] // 2 - centre[0], canvas[1] // 2 - centre[1]
    return matrix


def _spectra(fields: np.ndarray, to_canvas: np.ndarray, canvas: tuple[int, ...]) -> np.ndarray:
    """Frequencies x frames, with each field taken as a complex image."""
    spectra = [cv2.dft(cv2.warpAffine(field, to_canvas[:2], canvas)) for field in fields]
    return np.stack([spectrum.view(np.complex64).ravel() for spectrum in spectra], axis=1)
