"""What a model says about itself. ONNX files, engines and checkpoints all carry one card."""

import colorsys
import json
from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

from ..errors import UserError
from ..sensors.normalise import Normalisation

Modality = Literal["thermal", "depth"]
Palette = tuple[tuple[int, int, int], ...]

CARD_KEY = "rgbt_seg.card"
FORMAT_VERSION = 1
INT8_LOSS = "int8_miou_loss"
"""The score that says what int8 costs this model on a CPU."""
NO_LABEL = 255
"""In ground truth, a pixel to ignore; in a mask, a pixel that no sensor saw."""

_BACKGROUND_NAMES = {"unlabeled", "unlabelled", "background"}


@dataclass(frozen=True)
class ModelCard:
    name: str
    network: str
    modality: Modality
    input_size: tuple[int, int]
    """Width and height."""
    classes: tuple[str, ...]
    palette: Palette
    normalisation: Normalisation
    single_sensor: bool
    """Whether it was trained to carry on with either sensor alone."""
    training_data: str = ""
    terms: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str, source: object) -> "ModelCard":
        """`source` names the file in errors."""
        try:
            fields = json.loads(text)
            if fields["format_version"] > FORMAT_VERSION:
                raise ValueError(f"format {fields['format_version']} needs a newer rgbt_seg_ros")
            width, height = fields["input_size"]
            fields["input_size"] = (width, height)
            fields["classes"] = tuple(fields["classes"])
            fields["palette"] = tuple((r, g, b) for r, g, b in fields["palette"])
            card = cls(**fields)
            if card.modality not in get_args(Modality):
                raise ValueError(f"unknown modality {card.modality!r}")
            if card.normalisation not in get_args(Normalisation):
                raise ValueError(f"unknown normalisation {card.normalisation!r}")
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"Cannot read the model card in {source}: {error}.") from error
        return card


def has_background(classes: tuple[str, ...]) -> bool:
    """Whether class 0 stands for "none of the others"."""
    return classes[0].lower() in _BACKGROUND_NAMES


def default_palette(classes: tuple[str, ...]) -> Palette:
    """Well-separated colours, with black for a background class."""
    colours = []
    for index in range(len(classes)):
        hue, value = index * 0.381966 + 0.2, 1 - 0.25 * (index // 13 % 3)
        red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(hue % 1, 0.85, value))
        colours.append((0, 0, 0) if index == 0 and has_background(classes) else (red, green, blue))
    return tuple(colours)
