"""The node's parameters: their names, types, defaults, limits and descriptions, stated once.

The launch file imports this under ROS's own Python, so it must not need pip's packages.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from ..core.errors import UserError, unknown_name
from ..core.modalities import MODALITIES
from .parameter_files import node_parameters

T = TypeVar("T")

_TRANSPORTS = ("auto", "raw", "compressed")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_ROS_OWN = {"qos_overrides", "start_type_description_service"}
_PAIR_NAME, _MOST_PAIRS = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*"), 16


def _setting(
    default: T, text: str, limits: tuple[float, float] | None = None, choices: tuple[str, ...] = ()
) -> T:
    return field(default=default, metadata={"text": text, "limits": limits, "choices": choices})


@dataclass(frozen=True)
class Settings:
    """Times are in seconds, as ROS parameters usually are."""

    cameras: tuple[str, ...] = _setting(
        (), "Names of several pairs. front.rig and the like then set one pair's parameters."
    )
    rgb_topic: str = _setting("", "The RGB camera's topic, in place of rgb/image.")
    thermal_topic: str = _setting("", "The thermal camera's topic, in place of thermal/image.")
    depth_topic: str = _setting("", "The depth camera's topic, in place of depth/image.")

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
    steady_masks: bool = _setting(
        True, "Where the view stands still, an unsure pixel keeps its class, unless it is a person."
    )

    base_frame: str = _setting("base_link", "The level frame that the scan is in.")
    ground_height: float = _setting(0.0, "The ground's z in base_frame, in metres.", (-1000, 1000))
    drivable: tuple[str, ...] = _setting(
        (), "Classes that the scan passes over. Empty for road and bump, or floor and floor_mat."
    )
    bonnet: float = _setting(
        0.0, "The share of the image's height, from the bottom, that shows the vehicle.", (0, 0.9)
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
        _check_pair_names(self.cameras)

    def topic(self, kind: str, pair: str = "") -> str:
        """Of the rgb, thermal or depth camera, before any remapping."""
        return getattr(self, f"{kind}_topic") or usual_topic(kind, pair)


NAMES = tuple(setting.name for setting in fields(Settings))
PAIR_NAMES = tuple(name for name in NAMES if name not in ("cameras", "autostart", "use_sim_time"))
"""Those that each pair may have for itself."""


def in_pair(pair: str, topic: str) -> str:
    """The only pair of a node without `cameras` has an empty name."""
    return f"{pair}/{topic}" if pair else topic


def usual_topic(kind: str, pair: str = "") -> str:
    return in_pair(pair, f"{kind}/image")


def about(pair: str, text: str) -> str:
    return f"{pair}: {text}" if pair else text


@contextmanager
def errors_of(pair: str) -> Iterator[None]:
    """Puts the pair's name in front of a mistake."""
    try:
        yield
    except UserError as error:
        if not pair:
            raise
        raise UserError(about(pair, str(error))) from error


def parameter_names(cameras: Iterable[str] = ()) -> list[str]:
    return [*NAMES, *(f"{pair}.{name}" for pair in cameras for name in PAIR_NAMES)]


def unknown_parameters(names: Iterable[str], cameras: Iterable[str] = ()) -> list[UserError]:
    """An error for each name that is neither ours nor ROS's own: a typo must not go unnoticed."""
    known = parameter_names(cameras)
    strangers = [name for name in map(str, names) if name.partition(".")[0] not in _ROS_OWN]
    return [_unknown(name, known) for name in strangers if name not in known]


def settings_by_pair(
    given: Mapping[str, Any], is_moved: Callable[[str, str], bool] = operator.ne
) -> dict[str, Settings]:
    """`given` are the node's parameters, with `front.rig` and the like among them.

    A pair with no model takes that of the second camera whose topic `is_moved` from the usual one.
    """
    shared, found = Settings(**{name: given[name] for name in NAMES if name in given}), {}
    for pair in shared.cameras or ("",):
        own = {name: given[key] for name in PAIR_NAMES if (key := f"{pair}.{name}") in given}
        with errors_of(pair):
            settings = replace(shared, **own)
        moved = (k for k in MODALITIES if is_moved(settings.topic(k, pair), usual_topic(k, pair)))
        if "model" not in {*given, *own} and (kind := next(moved, None)):
            settings = replace(settings, model=MODALITIES[kind].default_model)
        found[pair] = settings
    return found


def load_pairs(path: Path, namespace: str | None = None, **defaults: Any) -> dict[str, Settings]:
    """What a node in `namespace` takes from a ROS parameter file, such as `config/segment.yaml`.

    With no namespace, the file must leave no doubt about which node it is for.
    """
    given = defaults | node_parameters(path, namespace)
    try:
        pairs = settings_by_pair(given)
        if errors := unknown_parameters(given, filter(None, pairs)):
            raise errors[0]
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    return pairs


def load_settings(
    path: Path, namespace: str | None = None, camera: str | None = None, **defaults: Any
) -> Settings:
    """Of one pair. `camera` names it, where the file has several."""
    pairs = load_pairs(path, namespace, **defaults)
    return pairs[chosen_pair(pairs, camera, str(path))]


def chosen_pair(pairs: Iterable[str], camera: str | None, source: str) -> str:
    names = list(pairs)
    if camera is None and len(names) > 1:
        raise UserError(f"{source} has the cameras {', '.join(names)}. Choose one with --camera.")
    if camera and names == [""]:
        raise UserError(f"{source} has no `cameras`, so --camera does not apply.")
    if camera and camera not in names:
        raise unknown_name("camera", camera, names)
    return camera or names[0]


def _unknown(name: str, known: list[str]) -> UserError:
    pair, _, last = name.rpartition(".")
    if pair and last in NAMES and last not in PAIR_NAMES:
        return UserError(f"'{name}' has no effect: {last} is the whole node's.")
    if pair and last in NAMES:
        return UserError(f"'{name}' has no effect: '{pair}' is not among the cameras.")
    alike = (each for each in known if each.rpartition(".")[0] == pair)
    return unknown_name("parameter", name, list(alike) or NAMES)


def _check_pair_names(names: tuple[str, ...]) -> None:
    if len(names) > _MOST_PAIRS:
        raise UserError(f"cameras names {len(names)} pairs, and the limit is {_MOST_PAIRS}.")
    for name in names:
        if not _PAIR_NAME.fullmatch(name):
            raise UserError(
                f"'{name}' in cameras cannot be part of a topic. Use a letter, and then letters, "
                "digits and single underscores."
            )
        if names.count(name) > 1:
            raise UserError(f"cameras names '{name}' twice.")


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
