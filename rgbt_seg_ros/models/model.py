"""A model file, found by its shipped name or its path."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ..core.errors import UserError
from .card import CARD_KEY, ModelCard
from .engine_file import is_engine_file, read_embedded_model
from .graph import metadata


@dataclass(frozen=True)
class Model:
    path: Path
    """An ONNX file from `export`, or an engine file from `build-engine`, which holds one."""
    card: ModelCard

    def graph(self) -> onnx.ModelProto:
        """A fresh copy of the float graph; it is not kept, to spare the node's memory."""
        return _read_graph(self.path)


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.onnx"))}


def load_model(name_or_path: str | Path) -> Model:
    shipped = shipped_models()
    path = shipped.get(str(name_or_path)) or Path(name_or_path).expanduser()
    if not path.is_file():
        raise UserError(f"No model file at {path}. The shipped models are: {', '.join(shipped)}.")
    card = metadata(_read_graph(path)).get(CARD_KEY)
    if card is None:
        raise UserError(f"{path} has no model card. Make the file with `rgbt-seg export`.")
    return Model(path, ModelCard.from_json(card, path))


def _read_graph(path: Path) -> onnx.ModelProto:
    try:
        content = read_embedded_model(path) if is_engine_file(path) else path.read_bytes()
        return onnx.load_model_from_string(content)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise UserError(
            f"{path} is damaged, or is not a model from `rgbt-seg export` or `build-engine`."
        ) from error
