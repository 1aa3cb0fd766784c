"""The keys of a calibration file, as YAML or as OpenCV's XML, and the numbers under them."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..core.errors import UserError, unknown_name
from ..core.files import read_settings_file
from ..core.yaml_loader import MAX_DEPTH, yaml_documents
from ..sensors.geometry import Size, check_size

Fields = dict[str, Any]

_OPENCV_FIRST_LINE = re.compile(rb"^(\xef\xbb\xbf)?%YAML[: ]1\.\d", re.MULTILINE)
"""Before version 5, OpenCV spells the directive with a colon, and may leave out the `---`."""
_LEAST_LIKENESS_OF_A_TYPO = 0.82


def read_fields(path: Path) -> Fields:
    """Of the messages that `ros2 topic echo` prints one after another, the first."""
    content = read_settings_file(path)
    if path.suffix.lower() == ".xml":
        fields = _opencv_xml(content, path)
    else:
        documents = yaml_documents(_OPENCV_FIRST_LINE.sub(b"", content, 1), path)
        fields = next((document for document in documents if document is not None), None)
    if not isinstance(fields, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return fields


def _opencv_xml(content: bytes, path: Path) -> Any:
    def plain(node: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise UserError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.")
        if node.isMap():
            return {key: plain(node.getNode(key), depth + 1) for key in node.keys()}  # noqa: SIM118
        if node.isSeq():
            return [plain(node.at(index), depth + 1) for index in range(node.size())]
        return node.string() if node.isString() else node.real()

    # OpenCV's parser recurses without a limit of its own.
    if content.count(b"<") > 2000:
        raise UserError(f"{path} is over the limit of 1,000 XML elements.")
    try:
        storage = cv2.FileStorage(content.decode(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return plain(storage.root(), 0)
    except (cv2.error, SystemError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not XML as OpenCV's FileStorage writes it.") from error


def first_key(fields: Fields, *keys: str) -> str | None:
    """Of the names that tools give one thing, the one that this file uses."""
    return next((key for key in keys if fields.get(key) is not None), None)


def value(fields: Fields, key: str) -> Any:
    if fields.get(key) is None:
        raise UserError(f"'{key}' is missing.")
    return fields[key]


def numbers(fields: Fields, key: str) -> np.ndarray:
    """A number, a list, a list of rows or a matrix's `data`, flattened."""
    given = value(fields, key)
    given = given.get("data") if isinstance(given, dict) else given
    rows: list[Any] = given if isinstance(given, list) else [given]
    try:
        # float() also takes 1e-05, which YAML reads as text.
        found = [float(v) for row in rows for v in (row if isinstance(row, list) else [row])]
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"'{key}' must hold only numbers, with commas between them.") from error
    if not np.isfinite(found).all():
        raise UserError(f"'{key}' must hold only finite numbers.")
    return np.array(found)


def matrix(fields: Fields, key: str, rows: int, columns: int) -> np.ndarray:
    found = numbers(fields, key)
    if found.size != rows * columns:
        raise UserError(f"'{key}' must hold {rows * columns} number(s), not {found.size}.")
    return found.reshape(rows, columns)


def number(fields: Fields, key: str, default: float | None = None) -> float:
    if default is not None and key not in fields:
        return default
    return matrix(fields, key, 1, 1).item()


def size(fields: Fields, key: str) -> Size:
    width, height = map(int, matrix(fields, key, 1, 2)[0])
    check_size((width, height))
    return width, height


def choice(fields: Fields, key: str, known: Collection[str], default: str | None = None) -> str:
    name = fields.get(key, default)
    if name is None:
        raise UserError(f"'{key}' is missing. Choose from: {', '.join(known)}.")
    text = name if isinstance(name, str) else type(name).__name__
    if (found := next((each for each in known if each.lower() == text.lower()), None)) is None:
        raise unknown_name(key, text, known)
    return found


def invertible(found: np.ndarray, key: str) -> np.ndarray:
    if np.linalg.matrix_rank(found) < 3:
        raise UserError(f"'{key}' cannot be inverted. Has the camera been calibrated?")
    return found


def refuse_typos(fields: Fields, ours: set[str]) -> None:
    """Other tools' keys are passed over. A misspelling of one of ours would be too, unnoticed."""
    absent = ours - fields.keys()
    for key in map(str, fields.keys() - ours):
        if get_close_matches(key.lower()[:100], absent, 1, _LEAST_LIKENESS_OF_A_TYPO):
            raise unknown_name("key", key, ours)
