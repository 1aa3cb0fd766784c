"""Class ids and their colours."""

import colorsys

from .class_names import means_background, plain_name

Palette = tuple[tuple[int, int, int], ...]

NO_LABEL = 255
"""In ground truth, a pixel to ignore; in a mask, a pixel that no sensor saw."""

_SCENERY_COLOURS = {
    "road": (110, 80, 130),
    "sidewalk": (190, 170, 200),
    "building": (120, 105, 85),
    "vegetation": (70, 115, 55),
    "sky": (150, 190, 205),
    "pole": (225, 225, 225),
    "sign": (235, 225, 150),
    "fence": (175, 135, 105),
}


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


def model_palette(classes: tuple[str, ...]) -> Palette:
    """The default, with dull colours for scenery, so that people and cars stand out from it."""
    named = zip(classes, default_palette(classes), strict=True)
    return tuple(_SCENERY_COLOURS.get(plain_name(name), colour) for name, colour in named)
