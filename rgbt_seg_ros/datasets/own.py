"""The project's own layout: `dataset.yaml` beside `SPLIT/{rgb,thermal|depth,labels}/STEM.*`."""

from collections import Counter
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

from PIL import ImageColor

from ..core.class_names import means_background, means_ignore
from ..core.errors import UserError, unknown_name
from ..core.files import read_yaml
from ..core.labels import NO_LABEL, Palette, default_palette
from ..core.modalities import DEFAULT_MODALITY, MODALITIES, Modality
from ..sensors.image_files import read_aux
from .classes import StandsFor
from .cvat import find_exports
from .dataset import Annotation
from .folders import FolderLayout
from .labelmap import LABELMAP, new_classes, read_labelmap

DESCRIPTION = "dataset.yaml"

_KEYS = ("modality", "classes", "palette", "depth_scale", "annotation", "stands_for")
_ANNOTATIONS = get_args(Annotation)


def own_layout(root: Path) -> FolderLayout:
    path = root / DESCRIPTION
    values = read_yaml(path)
    try:
        # Other keys are the user's notes, unless they look like a slip of ours.
        for key in map(str, values):
            if key not in _KEYS and get_close_matches(key.lower(), _KEYS, cutoff=0.7):
                raise unknown_name("key", key, _KEYS)
        modality = str(values.get("modality") or "").strip().lower()
        if modality not in (*MODALITIES, "rgb"):
            raise UserError("`modality` must be thermal or depth, or rgb for one camera alone.")
        has_aux, annotation = modality != "rgb", values.get("annotation", "masks")
        modality = modality if has_aux else DEFAULT_MODALITY
        if annotation not in _ANNOTATIONS:
            raise unknown_name("annotation", str(annotation), _ANNOTATIONS)
        fewest = 1 if annotation == "boxes" else 2
        if "classes" not in values and (root / LABELMAP).is_file():
            names = read_labelmap(root / LABELMAP).values()
            # CVAT may list its background anywhere.
            values["classes"] = sorted(
                (name for name in names if not means_ignore(name)),
                key=lambda name: not means_background(name),
            )
        classes = () if annotation == "none" else _classes(values.get("classes"), fewest)
        exports = tuple(find_exports(root)) if annotation == "masks" else ()
        if added := new_classes(classes, (n for each in exports for n in each.colours.values())):
            classes = _classes([*classes, *added], fewest)
        stands_for = _stands_for(values.get("stands_for") or {}, classes)
        palette = _palette(values.get("palette"), classes)
        scale = checked_depth_scale(values.get("depth_scale"))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    return FolderLayout(
        name="own",
        modality=cast(Modality, modality),
        classes=classes,
        folders=("{split}/rgb", f"{{split}}/{modality}", "{split}/labels"),
        read_aux=partial(read_aux, modality=modality, depth_scale=scale),
        palette=palette,
        has_aux=has_aux,
        annotation=annotation,
        stands_for=stands_for,
        exports=exports,
    )


def depth_scale_of(depth: Path) -> float | None:
    """The scale of a depth folder or file that lies inside a dataset."""
    folder = depth.absolute() if depth.is_dir() else depth.absolute().parent
    path = folder.parent.parent / DESCRIPTION
    return checked_depth_scale(read_yaml(path).get("depth_scale")) if path.is_file() else None


def checked_depth_scale(value: Any) -> float | None:
    if value is None:
        return None
    try:
        # Through text, because YAML reads 1e-3 as a string.
        if 0 < (scale := float(str(value))) <= 1:
            return scale
    except ValueError:
        pass
    raise UserError(
        f"The depth scale is the metres in one stored unit, such as 0.001 for millimetres, "
        f"and cannot be {value}."
    )


def _stands_for(value: Any, classes: tuple[str, ...]) -> StandsFor:
    if not isinstance(value, dict):
        raise UserError("`stands_for` must give, for a class, a model's class or a list of them.")
    for name in (name for name in map(str, value) if name not in classes):
        raise unknown_name("class in `stands_for`", name, classes)
    return {str(k): tuple(map(str, v if isinstance(v, list) else [v])) for k, v in value.items()}


def _classes(value: Any, fewest: int) -> tuple[str, ...]:
    if isinstance(value, dict) and set(value) == set(range(len(value))):
        value = [value[index] for index in range(len(value))]
    if isinstance(value, list) and value[:1] == ["__ignore__"]:  # labelme numbers it -1.
        value = value[1:]
    if not isinstance(value, list) or not fewest <= len(value) <= NO_LABEL:
        raise UserError(
            f"`classes` must list {fewest} to {NO_LABEL} names, in the order of their ids."
        )
    for index, name in enumerate(value):
        if type(name) not in (str, int) or name == "":
            raise UserError(f"Class {index} does not read as a name. Put it in quotes.")
    classes = tuple(map(str, value))
    name, count = Counter(classes).most_common(1)[0]
    if count > 1:
        raise UserError(f"The class '{name}' is listed {count} times.")
    return classes


def _palette(value: Any, classes: tuple[str, ...]) -> Palette:
    """Classes past its end get colours of their own, so that a new one needs only its name."""
    if value is None:
        return ()
    wrong = UserError(
        f"`palette` must list up to {len(classes)} colours, one a class: [red, green, blue] "
        "from 0 to 255, or '#rrggbb' in quotes."
    )
    try:
        colours: list[Any] = [
            ImageColor.getrgb(item) if isinstance(item, str) else item for item in value
        ]
        palette = tuple((red, green, blue) for red, green, blue in colours)
    except (TypeError, ValueError) as error:
        raise wrong from error
    levels = [level for colour in palette for level in colour]
    if len(palette) > len(classes) or not all(type(v) is int and 0 <= v <= 255 for v in levels):
        raise wrong
    return palette + default_palette(classes)[len(palette) :]
