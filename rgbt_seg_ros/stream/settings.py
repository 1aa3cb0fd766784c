"""The node's parameters: their names, types, defaults, limits and descriptions, stated once.

The launch file imports this under ROS's own Python, so it must not need pip's packages.
"""

from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from ..core.errors import UserError, unknown_name
from .parameter_files import node_parameters

T = TypeVar("T")

_TRANSPORTS = ("auto", "raw", "compressed")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_ROS_OWN = {"qos_overrides", "start_type_description_service"}


def _setting(
    default: T, text: str, limits: tuple[float, float] | None = None, choices: tuple[str, ...] = ()
) -> T:
    return field(default=default, metadata={"text": text, "limits": limits, "choices": choices})


@dataclass(frozen=True)
class Settings:
    """Times are in seconds, as ROS parameters usually are."""

    model: str = _setting(
        "street", "street, indoor or a model file. Given only a depth topic, it is indoor."
    )
    backend: str = _setting(
        "auto",
        "What runs the model. auto takes TensorRT where there is a GPU.",
        choices=("auto", "tensorrt", "openvino", "onnxruntime"),
    )
    precision: str = _setting(
        "auto",
        "The arithmetic. auto is the back end's choice.",
        choices=("auto", "fp32", "fp16", "bf16", "int8"),
    )
    threads: int = _setting(0, "CPU threads for inference. 0 is the back end's choice.", (0, 256))

    rig: str = _setting("", "A rig file that maps the second camera onto the RGB image.")
    aligned: bool = _setting(False, "Declares that the two images match edge to edge.")
    roi: tuple[int, ...] = _setting(
        (), "The part of the RGB frame to segment: x, y, width, height. Empty for all of it."
    )
    rgb_bit_depth: int = _setting(
        16, "The bits in use in a 16-bit RGB encoding. At 16, fewer are found unasked.", (8, 16)
    )
    rgb_transport: str = _setting(
        "auto", "The RGB topic to take. auto prefers raw.", choices=_TRANSPORTS
    )
    aux_transport: str = _setting(
        "auto", "The thermal or depth topic to take. auto prefers raw.", choices=_TRANSPORTS
    )

    sync: str = _setting(
        "nearest",
        "How frames are paired. approximate and exact use message_filters.",
        choices=("nearest", "approximate", "exact"),
    )
    slop: float = _setting(0.05, "Seconds of skew that sync:=approximate allows.", (0, 10))
    time_offset: float = _setting(
        0.0, "Seconds added to thermal or depth stamps to put them on the RGB clock.", (-1e10, 1e10)
    )
    max_age: float = _setting(
        0.2, "A stream that is more seconds than this behind the other is lost.", (0.01, 60)
    )
    skip_repeats: bool = _setting(
        True, "Treats byte-identical frames as repeats. use_sim_time turns it off."
    )

    jpeg_quality: int = _setting(80, "The quality of the compressed overlay.", (1, 100))
    autoware_classes: tuple[str, ...] = _setting(
        (), "'model class: Autoware class' entries, beyond person, car and bike."
    )
    autoware_min_confidence: float = _setting(
        0.9, "The confidence needed to send a class whose points Autoware may delete.", (0, 1)
    )
    inference_timeout: float = _setting(
        10.0, "The node exits if one frame takes more seconds than this.", (0.1, 3600)
    )
    autostart: bool = _setting(True, "Configures and activates the node as it starts.")
    use_sim_time: bool = _setting(
        False, "Stamps diagnostics with /clock, and lets a scene stand still without being frozen."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))
        if len(self.roi) not in (0, 4):
            raise UserError(f"roi must be [x, y, width, height], not {list(self.roi)}.")


NAMES = tuple(setting.name for setting in fields(Settings))


def unknown_parameters(names: Iterable[str]) -> list[UserError]:
    """An error for each name that is neither ours nor ROS's own: a typo must not go unnoticed."""
    strangers = [name for name in map(str, names) if name.partition(".")[0] not in _ROS_OWN]
    return [unknown_name("parameter", name, NAMES) for name in strangers if name not in NAMES]


def load_settings(path: Path, namespace: str | None = None, **defaults: Any) -> Settings:
    """What a node in `namespace` takes from a ROS parameter file, such as `config/segment.yaml`.

    With no namespace, the file must leave no doubt about which node it is for.
    """
    given = defaults | node_parameters(path, namespace)
    try:
        if errors := unknown_parameters(given):
            raise errors[0]
        return Settings(**{name: value for name, value in given.items() if name in NAMES})
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _checked(setting: Field, value: Any) -> Any:
    if get_origin(setting.type) is tuple:
        if not isinstance(value, list | tuple):
            raise UserError(f"{setting.name} must be a list, not {value!r}.")
        return tuple(_typed(setting.name, get_args(setting.type)[0], item) for item in value)
    value = _typed(setting.name, setting.type, value)
    limits, choices = setting.metadata["limits"], setting.metadata["choices"]
    if limits and not limits[0] <= value <= limits[1]:
        raise UserError(f"{setting.name} must be from {limits[0]:g} to {limits[1]:g}, not {value}.")
    if choices and value not in choices:
        raise unknown_name(setting.name, value, choices)
    return value


def _typed(name: str, kind: Any, value: Any) -> Any:
    if kind is float and type(value) in (int, str):
        # ROS reads 2e-1 as a number, and PyYAML as text.
        try:
            return float(value)
        except ValueError:
            pass
    if type(value) is not kind:
        raise UserError(f"{name} must be {_KINDS[kind]}, not {value!r}.")
    return value
