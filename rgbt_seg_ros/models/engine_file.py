"""A TensorRT engine on disk: a zip archive, whose checksums reveal any damage."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ..core.errors import UserError
from ..core.files import atomic_path

MAX_MODEL_MB = 1024
"""For an ONNX file, and for each part of an engine file."""

_PLAN, _FACTS, _MODEL = "engine.plan", "engine.json", "model.onnx"


@dataclass(frozen=True)
class Engine:
    plan: bytes
    precision: str
    tensorrt: str
    """The library and version that built it."""
    gpu: str | None
    """None if it was built with no GPU, for any that TensorRT-RTX supports."""


def is_engine_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def write_engine(path: Path, engine: Engine, model: bytes | None = None) -> None:
    """With its `model`, the file stands alone: the card, the guard and the means to rebuild."""
    facts = {"precision": engine.precision, "tensorrt": engine.tensorrt, "gpu": engine.gpu}
    with atomic_path(path) as draft, ZipFile(draft, "w") as archive:
        archive.writestr(_FACTS, json.dumps(facts))
        archive.writestr(_PLAN, engine.plan)
        if model:
            archive.writestr(_MODEL, model)


def read_engine(path: Path) -> Engine:
    plan, facts = _member(path, _PLAN), _member(path, _FACTS)
    try:
        return Engine(plan, **json.loads(facts))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} was not written by this version of rgbt-seg.") from error


def read_embedded_model(path: Path) -> bytes:
    return _member(path, _MODEL)


def _member(path: Path, name: str) -> bytes:
    try:
        with ZipFile(path) as archive:
            if archive.getinfo(name).file_size <= MAX_MODEL_MB << 20:
                return archive.read(name)
    # Damage to an archive's directory surfaces as any of these.
    except (BadZipFile, KeyError, EOFError, OSError, RuntimeError, ValueError, zlib.error) as error:
        raise UserError(f"{path} is damaged, or is not from `rgbt-seg build-engine`.") from error
    raise UserError(f"{name} in {path} is over the limit of {MAX_MODEL_MB:,} MB.")
