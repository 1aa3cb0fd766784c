"""Reading users' settings and writing results without losing anything."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from .errors import UserError
from .yaml_loader import yaml_documents

MAX_SETTINGS_BYTES = 1 << 20
_DRAFT = ".rgbt-seg-draft-"


def read_settings_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_SETTINGS_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for a settings file.")
    return content


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping that a YAML file holds."""
    documents = (d for d in yaml_documents(read_settings_file(path), path) if d is not None)
    content = next(documents, None)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    if next(documents, None) is not None:
        raise UserError(f"{path} holds several YAML documents, with '---' between them. Keep one.")
    return content


def check_file_size(path: Path, limit_mb: int, kind: str) -> None:
    if (size_mb := path.stat().st_size / 2**20) > limit_mb:
        raise UserError(f"{path} is {size_mb:,.0f} MB; the limit for {kind} is {limit_mb:,} MB.")


def refuse_overwrite(path: Path, overwrite: bool) -> None:
    """Stop before work starts if `path` is a file or a folder with something in it."""
    taken = holds_files(path) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise UserError(f"{path} already exists. Choose another place, or pass --overwrite.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """An `OSError` within the block names `path`. That of a full disk names nothing by itself."""
    try:
        yield
    except OSError as error:
        if error.strerror and (not error.filename or _DRAFT in str(error.filename)):
            error.filename, error.filename2 = str(path), None
        raise


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` in one step when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_DRAFT}{uuid4().hex[:12]}.{path.name}")
    try:
        with writing(path):
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def holds_files(folder: Path) -> bool:
    """The draft that a killed run left does not count."""
    return any(not path.name.startswith(_DRAFT) for path in folder.iterdir())


@contextmanager
def draft_folder(parent: Path, result: Path) -> Iterator[Path]:
    """A hidden folder in `parent` to build `result` in. What is not moved out of it is removed."""
    draft = parent / f"{_DRAFT}{uuid4().hex[:12]}"
    try:
        with writing(result):
            draft.mkdir(parents=True)
            yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
