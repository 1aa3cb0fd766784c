"""A recipe: every choice that a training run makes. `docs/training.md` describes each key."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rgbt_seg_ros.core.errors import UserError, unknown_name
from rgbt_seg_ros.core.files import read_yaml
from rgbt_seg_ros.core.modalities import Modality

from .losses import LossWeights
from .settings import parse_settings

MAX_INPUT_SIDE = 2048

Share = Annotated[float, Field(ge=0, le=1)]
Stages = Annotated[dict[str, PositiveFloat], Field(min_length=1)]
Side = Annotated[int, Field(ge=32, le=MAX_INPUT_SIDE)]


@dataclass(frozen=True)
class Augmentation:
    """Values from 0 to 1 are probabilities per crop."""

    zoom: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.5)
    roll_degrees: NonNegativeFloat = 0.0
    flip: Share = 0.5
    colour_jitter: Share = 0.3
    rare_class_crops: Share = 0.0
    copy_paste: Share = 0.0
    crowds: Share = 0.0
    other_cameras: Share = 0.0
    harsh_conditions: Share = 0.0
    unknown_objects: Share = 0.0
    made_up_thermal: Share = 0.0
    sensor_dropout: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    generated_scenes: Share = 0.0
    other_renderings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    network: str
    backbone: str
    modality: Modality
    options: dict[str, Any] = field(default_factory=dict)
    pretrained: bool = True
    init: str | None = None
    retain: bool | Literal["auto"] = "auto"
    freeze_stems: bool | Literal["auto"] = True
    stem_filters: tuple[PositiveInt, PositiveInt] | None = None
    classes: tuple[str, ...] = ()
    shares: dict[str, PositiveFloat] = field(default_factory=dict)
    thermal_scale: Literal["spread", "contrast"] = "spread"
    depth_range_m: tuple[PositiveFloat, PositiveFloat] = (0.3, 12.0)
    input_size: tuple[Side, Side] = (640, 480)
    crop_size: tuple[Side, Side] | None = None

    epochs: PositiveFloat = 100
    max_steps: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None
    stages: Stages = field(default_factory=lambda: {"all": 1.0})
    batch_size: PositiveInt = 8
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: NonNegativeFloat = 1e-3
    encoder_rate: NonNegativeFloat = 1.0
    weight_decay: NonNegativeFloat = 0.01
    decay_power: NonNegativeFloat = 0.9
    warmup: Share = 0.03
    average: Share = 0.0
    loss: LossWeights = field(default_factory=LossWeights)
    balance_until: Share = 1.0
    int8_tuning: Share = 0.0
    teacher: str | None = None
    teacher_skips: tuple[str, ...] = ()
    soft_labels: bool = False
    crop_features: bool = False
    teacher_weight: NonNegativeFloat = 1.0
    hint_teacher: str | None = None
    hint_weight: NonNegativeFloat = 2.0
    augment: Augmentation = field(default_factory=Augmentation)

    train_on_validation: bool = False
    validate_every: PositiveInt = 500
    patience: PositiveInt | None = None
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    seed: NonNegativeInt = 0
    workers: NonNegativeInt | None = None
    cache_mb: NonNegativeInt = 2048
    credit: str = ""
    terms: str = ""

    def __post_init__(self) -> None:
        if self.depth_range_m[0] >= self.depth_range_m[1]:
            raise UserError("depth_range_m must be the nearest metres, then the farthest.")

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True)


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in (Path(__file__).parent / "recipes").glob("*.yaml")}


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a YAML file, changed by `key=value` or `group.key=value` words."""
    shipped = shipped_recipes()
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.suffix and not path.is_file():
        raise unknown_name("recipe", name_or_path, shipped)
    return _parsed(read_yaml(path), overrides)


def changed(recipe: Recipe, overrides: Sequence[str]) -> Recipe:
    return _parsed(asdict(recipe), overrides)


def _parsed(values: dict[str, Any], overrides: Sequence[str]) -> Recipe:
    for override in overrides:
        _apply(override, values)
    return parse_settings(Recipe, values)


def _apply(override: str, values: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"'{override}' is not of the form KEY=VALUE.")
    *groups, last = key.split(".")
    for group in groups:
        values = values.setdefault(group, {})
        if not isinstance(values, dict):
            raise UserError(f"'{group}' in '{override}' is not a group of keys.")
    try:
        values[last] = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"Cannot read the value in '{override}'; put it in quotes.") from error
