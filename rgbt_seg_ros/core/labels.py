"""Class ids and their colours."""

import colorsys

from .class_names import means_background

Palette = tuple[tuple[int, int, int], ...]

NO_LABEL = 255
"""In ground truth, a pixel to ignore; in a mask, a pixel that no sensor saw."""


def has_background(classes: tuple[str, ...]) -> bool:
    """Whether class 0 stands for "none of the others"."""
    return bool(classes) and means_background(classes[0])


def default_palette(classes: tuple[str, ...]) -> Palette:
    """Well-separated colours, with black for a background class."""
    colours = []
    for index in range(len(classes)):
        hue, value = index * 0.381966 + 0.2, 1 - 0.25 * (index // 13 % 3)
        red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(hue % 1, 0.85, value))
        colours.append((0, 0, 0) if index == 0 and has_background(classes) else (red, green, blue))
    return tuple(colours)
