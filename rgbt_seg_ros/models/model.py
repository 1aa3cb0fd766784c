"""A model file, found by its shipped name or its path."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ..errors import UserError
from .card import CARD_KEY, ModelCard

INPUTS = ("rgb", "aux")
"""uint8, 1 x H x W x 3 and 1 x H x W x 1. `aux` is the normalised thermal or depth plane."""
OUTPUTS = ("labels", "confidence")
"""uint8, 1 x h x w. They cover the whole input, at its resolution or a coarser one."""


@dataclass(frozen=True)
class Model:
    path: Path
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
    metadata = {entry.key: entry.value for entry in _read_graph(path).metadata_props}
    if CARD_KEY not in metadata:
        raise UserError(f"{path} has no model card. Make the file with `rgbt-seg export`.")
    return Model(path, ModelCard.from_json(metadata[CARD_KEY], path))


def _read_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise UserError(f"{path} is damaged, or is not an ONNX model.") from error
