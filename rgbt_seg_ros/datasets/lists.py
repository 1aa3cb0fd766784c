"""Text files that name one thing a line, such as a split's frames."""

import re
from collections.abc import Container
from pathlib import Path, PureWindowsPath

from ..core.errors import UserError
from ..core.files import check_file_size
from ..sensors.image_files import IMAGE_SUFFIXES, frame_name

MAX_LIST_MB = 64
_MOST_WORDS = 16


def read_lines(path: Path) -> list[str]:
    """Without blank lines and comments."""
    check_file_size(path, MAX_LIST_MB, "a list")
    try:
        lines = map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [line for line in lines if line and not line.startswith("#")]


def read_split_list(path: Path, present: Container[str] = ()) -> list[str]:
    """The frames that a list names, once each: a line's first column, less folder and extension.

    A space may part two columns or lie within a name. The frames that are `present` tell which.
    """
    names = (_first_column(line, present) for line in read_lines(path))
    return list(dict.fromkeys(filter(None, names)))


def _first_column(line: str, present: Container[str]) -> str:
    if quoted := re.match(r"""(["'])(.+?)\1""", line):
        return _name(quoted[2])
    ends = [found.start() for found in re.finditer(r"[\s,;]|$", line)][:_MOST_WORDS]
    names = []
    for column in (line[:end] for end in ends):
        names.append(_name(column))
        if PureWindowsPath(column).suffix.lower() in IMAGE_SUFFIXES:
            # In `a b.png` the name has a space; in `a labels/a.png` the extension is another's.
            names = names[-1:] if names[-1].startswith(f"{names[0]} ") else names
            break
    if not (found := [name for name in names if name in present]):
        return names[0] if len(names) == 1 else _name(re.split(r"[\t,;]", line)[0])
    return max((name for name in found if name.startswith(found[0])), key=len)


def _name(column: str) -> str:
    file = PureWindowsPath(column)  # Takes both kinds of slash.
    name = frame_name(file.stem if file.suffix.lower() in IMAGE_SUFFIXES else file.name)
    # MFNet lists mirrored copies that it does not ship; the trainer mirrors by itself.
    return name.removesuffix("_flip")
