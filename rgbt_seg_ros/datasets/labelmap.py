"""What a dataset's masks mean: its palette, and the `labelmap.txt` that CVAT exports."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ..core.class_names import means_background, means_ignore, plain_name
from ..core.errors import UserError, shortened
from ..core.labels import NO_LABEL, Palette
from ..sensors.label_files import Colour, LabelCoding, palette_of
from .lists import read_lines

LABELMAP = "labelmap.txt"
_LINE = re.compile(r"(.+?)\s*:\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")


def read_labelmap(path: Path) -> dict[Colour, str]:
    return parse_labelmap(read_lines(path), path)


def parse_labelmap(lines: Iterable[str], path: Path) -> dict[Colour, str]:
    """In the file's order. Its lines are `name:red,green,blue:parts:actions`."""
    names: dict[Colour, str] = {}
    for line in (line for line in map(str.strip, lines) if line and not line.startswith("#")):
        found = _LINE.fullmatch(line)
        if not found or max(colour := (int(found[2]), int(found[3]), int(found[4]))) > 255:
            raise UserError(f"{path}: '{shortened(line)}' is not of the form name:red,green,blue::")
        if names.setdefault(colour, found[1]) != found[1]:
            raise UserError(f"{path} gives '{names[colour]}' and '{found[1]}' the same colour.")
    return names


def label_coding(
    classes: tuple[str, ...], palette: Palette, folders: Iterable[Path], first_mask: Path | None
) -> LabelCoding:
    """The first of `folders` that has a labelmap overrules `palette`."""
    path = next((f / LABELMAP for f in folders if (f / LABELMAP).is_file()), None)
    coding = mapped_coding(classes, palette, read_labelmap(path) if path else {})
    return replace(coding, usual_palette=_palette(first_mask))


def new_classes(classes: tuple[str, ...], names: Iterable[str]) -> tuple[str, ...]:
    """Those of a labelmap's names that are classes, and not yet among `classes`."""
    known = set(map(plain_name, classes))
    return tuple(
        name
        for name in dict.fromkeys(names)
        if plain_name(name) not in known and not (means_background(name) or _is_void(name))
    )


def mapped_coding(
    classes: tuple[str, ...], palette: Palette, labelmap: Mapping[Colour, str]
) -> LabelCoding:
    has_background = bool(classes) and means_background(classes[0])
    uses = Counter(palette)
    colours = {colour: index for index, colour in enumerate(palette) if uses[colour] == 1}
    others = {}
    ids = {plain_name(name): index for index, name in enumerate(classes)}
    for colour, name in labelmap.items():
        if plain_name(name) in ids:
            colours[colour] = ids[plain_name(name)]
        elif means_background(name) and has_background:
            colours[colour] = 0
        elif means_background(name) or _is_void(name):
            colours[colour] = NO_LABEL
        else:
            others[colour] = name
            colours.pop(colour, None)
    ignored = tuple(index for index, name in enumerate(classes) if means_ignore(name))
    return LabelCoding(len(classes), colours, others, ignored, has_background)


def _is_void(name: str) -> bool:
    return means_ignore(name) or plain_name(name) == "void"


def _palette(mask: Path | None) -> tuple[Colour, ...]:
    # A faulty file is reported when its frame is read.
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        if mask and mask.suffix.lower() == ".png":
            with Image.open(mask) as image:
                return palette_of(image)
    return ()
