"""The second sensors, and all that differs between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from .errors import UserError

Modality = Literal["thermal", "depth"]

T = TypeVar("T")


@dataclass(frozen=True)
class SecondSensor:
    default_model: str
    normalisation: Literal["adaptive", "log_depth"]
    measures_distance: bool
    """Its pixels are picked and never mixed, which would invent surfaces, and 0 is a hole."""
    array_types: tuple[str, ...]
    array_channels: tuple[int, ...]
    array_text: str
    transports: tuple[str, ...]
    """The compressed topics under its own, the preferred first."""
    topic_pattern: str
    """Matches a part of a topic's name that suggests this sensor."""
    registration_advice: str


MODALITIES: dict[Modality, SecondSensor] = {
    "thermal": SecondSensor(
        default_model="street",
        normalisation="adaptive",
        measures_distance=False,
        array_types=("uint8", "uint16", "float32", "float64"),
        array_channels=(1, 3, 4),
        array_text="HxW uint8, uint16 or float",
        transports=("compressed",),
        topic_pattern=r"therm|lwir|boson|lepton",
        registration_advice="Give a rig file (`rgbt-seg calibrate` makes one)",
    ),
    "depth": SecondSensor(
        default_model="indoor",
        normalisation="log_depth",
        measures_distance=True,
        array_types=("uint16", "float32", "float64"),
        array_channels=(1,),
        array_text="HxW uint16 millimetres or float metres",
        transports=("compressedDepth", "compressed"),
        topic_pattern=r"depth(?!ai)",
        registration_advice="Use the driver's aligned depth topic, or give a rig file",
    ),
}
DEFAULT_MODALITY: Modality = "thermal"


def one_given(thermal: T | None, depth: T | None, option: str = "--{}") -> dict[Modality, T]:
    """The one of two alternative arguments that was given, if any, by its modality."""
    both: Mapping[Modality, T | None] = {"thermal": thermal, "depth": depth}
    given = {modality: value for modality, value in both.items() if value is not None}
    if len(given) > 1:
        raise UserError(f"Give {' or '.join(map(option.format, given))}, not both.")
    return given


def display_name(kind: str) -> str:
    """Of a camera: `kind` is rgb or a modality."""
    return "RGB" if kind == "rgb" else kind


def camera_topics(rgb: str | None, thermal: str | None, depth: str | None) -> dict[str, str]:
    """Those of a command's topic options that were given, by kind of camera."""
    topics = [("rgb", rgb), *one_given(thermal, depth, "--{}-topic").items()]
    return {kind: topic for kind, topic in topics if topic}
