"""A model file, found by its shipped name or its path."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ..core.errors import UserError
from ..core.files import check_file_size
from ..sensors.geometry import size_text
from .card import CARD_KEY, ModelCard
from .engine_file import MAX_MODEL_MB, is_engine_file, read_embedded_model
from .graph import INPUTS, OUTPUTS, metadata, shape_of
from .stored_weights import restore_weights

_ONNX_START = b"\x08"
"""Protobuf's key of `ir_version`, a model's first field."""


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
    graph = _read_graph(path)
    text = metadata(graph).get(CARD_KEY)
    if text is None:
        raise UserError(f"{path} has no model card. Make the file with `rgbt-seg export`.")
    card = ModelCard.from_json(text, path)
    if mismatch := _mismatch(card, graph):
        raise UserError(f"{path}: {mismatch}. Make the file again with `rgbt-seg export`.")
    return Model(path, card)


def _mismatch(card: ModelCard, graph: onnx.ModelProto) -> str | None:
    inputs = {value.name: shape_of(value) for value in graph.graph.input}
    outputs = {value.name for value in graph.graph.output}
    if not (set(INPUTS) <= set(inputs) and set(OUTPUTS) <= outputs):
        return f"its graph must take {' and '.join(INPUTS)}, and give {' and '.join(OUTPUTS)}"
    width, height = card.input_size
    for name, channels in zip(INPUTS, (3, 1), strict=True):
        if inputs[name] != (1, height, width, channels):
            return (
                f"its card gives the size {size_text(card.input_size)}, but its graph's '{name}' "
                f"is {' x '.join(map(str, inputs[name]))} (1 x height x width x channels)"
            )
    if not 0 < len(card.classes) <= len(card.palette):
        return f"its card has {len(card.classes)} classes and {len(card.palette)} colours"
    return None


def _read_onnx(path: Path) -> bytes:
    check_file_size(path, MAX_MODEL_MB, "a model")
    with path.open("rb") as file:
        if file.read(1) != _ONNX_START:
            raise DecodeError
    return path.read_bytes()


def _read_graph(path: Path) -> onnx.ModelProto:
    try:
        content = read_embedded_model(path) if is_engine_file(path) else _read_onnx(path)
        return restore_weights(onnx.load_model_from_string(content))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise UserError(
            f"{path} is damaged, or is not a model from `rgbt-seg export` or `build-engine`."
        ) from error
