"""A mask file to class ids, whether it holds ids, colours, or indices into a palette."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np
from PIL import Image

from ..core.errors import UserError
from ..core.labels import NO_LABEL
from .file_formats import decode_pixels, read_header
from .label_counts import label_histogram

Colour = tuple[int, int, int]

_BLACK, _WHITE, _VOC_VOID = (0, 0, 0), (255, 255, 255), (224, 224, 192)
_VOID_COLOURS = {_VOC_VOID: NO_LABEL, _WHITE: NO_LABEL}
"""Pascal VOC's, which labelme and CVAT follow, and 255 in three channels."""
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "JPEG2000")
_EIGHT_TO_SIXTEEN_BITS = 257


@dataclass(frozen=True)
class LabelCoding:
    """What a dataset says about its masks. The defaults are for a file on its own."""

    class_count: int = 64
    """Greys from here up are taken to be for display."""
    colours: Mapping[Colour, int] = field(default_factory=dict)
    other_colours: Mapping[Colour, str] = field(default_factory=dict)
    """Those of a labelling tool's classes that the dataset does not list."""
    ignored_ids: tuple[int, ...] = ()
    has_background: bool = True
    usual_palette: tuple[Colour, ...] = ()
    """That of the dataset's first mask, if it is a palette image."""

    def is_id(self, value: int) -> bool:
        return value < self.class_count or value == NO_LABEL


def decode_mask(content: bytes, coding: LabelCoding) -> np.ndarray:
    header = read_header(BytesIO(content))
    ids = _with_pillow(content, coding)
    if ids is None:
        return header.upright(ids_of_pixels(decode_pixels(content), coding))
    return header.upright(_without_ignored(ids, coding))


def ids_of_pixels(pixels: np.ndarray, coding: LabelCoding) -> np.ndarray:
    return _without_ignored(_from_pixels(pixels, coding), coding)


def palette_of(image: Image.Image) -> tuple[Colour, ...]:
    levels = (image.getpalette() or []) if image.mode == "P" else []
    return tuple(zip(levels[::3], levels[1::3], levels[2::3], strict=True))


def as_ids(values: np.ndarray) -> np.ndarray:
    """Any number type as uint8, with nothing wrapped around or rounded."""
    if values.dtype == np.uint8:
        return values
    # labelme's mark for "ignore", PyTorch's, and 255 at sixteen bits.
    ids = np.where(np.isin(values, (-1, -100, 65535)), NO_LABEL, values)
    if not np.array_equal(ids, np.clip(ids, 0, NO_LABEL).round()):
        raise UserError(f"It holds values that are not class ids from 0 to {NO_LABEL}.")
    return ids.astype(np.uint8)


def _without_ignored(ids: np.ndarray, coding: LabelCoding) -> np.ndarray:
    if not coding.ignored_ids:
        return ids
    return np.where(np.isin(ids, coding.ignored_ids), np.uint8(NO_LABEL), ids)


def _with_pillow(content: bytes, coding: LabelCoding) -> np.ndarray | None:
    """For what OpenCV would turn into colours. Pillow, in turn, cuts 16-bit colour to 8 bits."""
    with suppress(Image.UnidentifiedImageError), Image.open(BytesIO(content)) as image:
        if lossy := _lossy_format(image, content):
            raise UserError(f"{lossy} blurs class ids. Save labels as PNG.")
        if image.mode == "P":
            return _from_palette(np.array(image), palette_of(image), coding)
        if image.mode == "1":
            return np.array(image).astype(np.uint8)
    return None


def _lossy_format(image: Image.Image, content: bytes) -> str | None:
    if image.format in _LOSSY_FORMATS:
        return image.format
    if "jpeg" in str(image.info.get("compression")):
        return "A TIFF's JPEG compression"
    place = 12  # Pillow does not say which of WebP's two codecs a file uses.
    while image.format == "WEBP" and place + 8 <= len(content):
        name, length = struct.unpack_from("<4sI", content, place)
        if name == b"VP8 ":
            return "Lossy WebP"
        place += 8 + length + length % 2
    return None


def _from_pixels(pixels: np.ndarray, coding: LabelCoding) -> np.ndarray:
    """Grey, BGR or BGRA."""
    clear = pixels[..., 3] == 0 if pixels.shape[2:] == (4,) else None
    values = pixels if pixels.ndim == 2 else pixels[..., :3]
    if values.dtype == np.uint16 and not (values % _EIGHT_TO_SIXTEEN_BITS).any():
        values = values // _EIGHT_TO_SIXTEEN_BITS  # An editor has widened them.
    values = as_ids(values)
    if clear is None or clear.all() or not clear.any():
        return _from_values(values, coding)
    # What is not painted is background, unless the background is painted too.
    painted = _from_values(values[~clear][None], coding)[0]
    ids = np.full(clear.shape, 0 if coding.has_background and painted.all() else NO_LABEL, np.uint8)
    ids[~clear] = painted
    return ids


def _from_values(values: np.ndarray, coding: LabelCoding) -> np.ndarray:
    if values.ndim == 3 and (values != values[..., :1]).any():
        blue, green, red = (values[..., channel].astype(np.int32) for channel in range(3))
        used, places = np.unique(red << 16 | green << 8 | blue, return_inverse=True)
        colours = [(code >> 16, code >> 8 & 255, code & 255) for code in used.tolist()]
        return np.array(_by_colour(colours, coding), np.uint8)[places.reshape(red.shape)]
    greys = np.ascontiguousarray(values if values.ndim == 2 else values[..., 0])
    used_greys = _used(greys)
    are_ids = all(map(coding.is_id, used_greys))
    if coding.colours.keys() == {_BLACK, _WHITE} and not are_ids and used_greys[-1] == 255:
        # Label Studio saves its brush's opacity, which fades at the edges.
        return _mapped(
            greys, used_greys, [coding.colours[_WHITE if g > 127 else _BLACK] for g in used_greys]
        )
    colours = [(grey, grey, grey) for grey in used_greys]
    # One plane of valid ids is ids, even if the palette shows some class in white.
    may_be_colours = values.ndim == 3 or all(map(_is_grey, coding.colours)) or not are_ids
    if may_be_colours and _are_classes(colours, coding):
        return _mapped(greys, used_greys, _by_colour(colours, coding))
    return greys


def _from_palette(
    indices: np.ndarray, palette: tuple[Colour, ...], coding: LabelCoding
) -> np.ndarray:
    """Editors renumber a palette, so a colour that has a meaning outranks its index."""
    used = _used(indices)
    if used[-1] >= len(palette):
        return indices
    colours = [palette[index] for index in used]
    if len(set(colours)) < len(colours) or _shows_a_class_in_white(used, colours, coding):
        return indices
    if _are_classes(colours, coding):
        return _mapped(indices, used, _by_colour(colours, coding))
    # Greys too dark to tell apart are ids even if they are out of range, which is reported later.
    if _are_grey_ids(colours, coding) or _are_grey_ids(palette, LabelCoding()):
        return _mapped(indices, used, [colour[0] for colour in colours])
    usual = coding.usual_palette
    for index, colour in zip(used, colours, strict=True):
        meant = coding.colours.get(colour, _VOID_COLOURS.get(colour, index))
        is_moved = colour in usual and colour not in usual[index : index + 1]
        if is_moved and meant == index:
            raise UserError(
                f"Its palette was renumbered: {_hex(colour)} is {index} here, and "
                f"{usual.index(colour)} in the first mask. List the classes' colours as "
                "`palette` in dataset.yaml."
            )
        if colour in coding.other_colours or (meant not in (index, NO_LABEL) and any(colour)):
            return _mapped(indices, used, _by_colour(colours, coding))
    # An optimiser moves 255 down to the next free index.
    ids = [NO_LABEL if c == _VOC_VOID else i for i, c in zip(used, colours, strict=True)]
    return _mapped(indices, used, ids)


def _shows_a_class_in_white(used: list[int], colours: list[Colour], coding: LabelCoding) -> bool:
    """Black and white may be two classes, or the ids 0 and 255 after renumbering."""
    if colours not in ([_WHITE], [_BLACK, _WHITE]) or _WHITE in coding.colours:
        return False
    is_usual = coding.usual_palette[used[-1] : used[-1] + 1] == (_WHITE,)
    may_be_a_class = is_usual or coding.class_count == 2 or not coding.colours
    return 0 < used[-1] < coding.class_count and may_be_a_class


def _are_grey_ids(colours: Sequence[Colour], coding: LabelCoding) -> bool:
    return all(_is_grey(colour) and coding.is_id(colour[0]) for colour in colours)


def _are_classes(colours: list[Colour], coding: LabelCoding) -> bool:
    return all(colour in coding.colours or colour in _VOID_COLOURS for colour in colours)


def _by_colour(colours: list[Colour], coding: LabelCoding) -> list[int]:
    known = {**_VOID_COLOURS, **coding.colours}
    for colour in (colour for colour in colours if colour in coding.other_colours):
        name = coding.other_colours[colour]
        raise UserError(f"It holds '{name}' of labelmap.txt, which is not among the classes.")
    if unknown := [colour for colour in colours if colour not in known]:
        examples = ", ".join(map(_hex, unknown[:3]))
        raise UserError(
            f"It holds colours that are no class's: {len(unknown)}, such as {examples}. Give the "
            "dataset a `palette` or a labelmap.txt, and paint and resize with no anti-aliasing; "
            "or save one class id a pixel."
        )
    return [known[colour] for colour in colours]


def _used(plane: np.ndarray) -> list[int]:
    return np.flatnonzero(label_histogram(plane)).tolist()


def _mapped(plane: np.ndarray, values: list[int], ids: list[int]) -> np.ndarray:
    table = np.zeros(256, np.uint8)
    table[values] = ids
    return table[plane]


def _is_grey(colour: Colour) -> bool:
    return len(set(colour)) == 1


def _hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
