"""What a model says about itself. ONNX files, engines and checkpoints all carry one card."""

import json
from dataclasses import asdict, dataclass, field
from typing import get_args

import numpy as np

from ..core.errors import UserError
from ..core.labels import Palette
from ..core.modalities import MODALITIES, Modality
from ..sensors.normalise import (
    BY_SPREAD,
    INDOOR_RANGE_M,
    DepthRange,
    Normalisation,
    ThermalCurve,
    ThermalGain,
    normalise,
)

CARD_KEY = "rgbt_seg.card"
FORMAT_VERSION = 2
INT8_LOSS, INT8_LOSS_WITHOUT_VNNI = "int8_miou_loss", "int8_miou_loss_without_vnni"
"""The scores that say what int8 costs this model on a CPU."""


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
    thermal_curve: ThermalCurve = BY_SPREAD
    depth_range_m: DepthRange = INDOOR_RANGE_M
    confidence_temperature: float = 1.0
    """Divides the logits inside the graph. Format 1 lacks these three, and means their defaults."""
    format_version: int = FORMAT_VERSION

    def normalise(self, aux: np.ndarray, gain: ThermalGain | None = None) -> np.ndarray:
        """The second sensor's image as this model takes it."""
        return normalise(aux, self.normalisation, gain, self.thermal_curve, self.depth_range_m)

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
            fields["thermal_curve"] = ThermalCurve(**fields.get("thermal_curve", {}))
            nearest_m, farthest_m = fields.get("depth_range_m", INDOOR_RANGE_M)
            fields["depth_range_m"] = (nearest_m, farthest_m)
            card = cls(**fields | {"format_version": FORMAT_VERSION})
            if card.modality not in MODALITIES:
                raise ValueError(f"unknown modality {card.modality!r}")
            if card.normalisation not in get_args(Normalisation):
                raise ValueError(f"unknown normalisation {card.normalisation!r}")
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"Cannot read the model card in {source}: {error}.") from error
        return card
