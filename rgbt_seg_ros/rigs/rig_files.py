"""The three kinds of rig file. `docs/sensors.md` shows each."""

import re
from collections.abc import Collection
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..core.errors import UserError, unknown_name
from ..core.files import read_yaml
from ..sensors.geometry import Size, check_size
from .lens import DISTORTION_MODELS, Camera
from .rig import Mapping, Rig

DEFAULT_DISTANCE_M = 10.0

_CAMERA_KEYS = {"rgb_image", "aux_image", "working_distance_m"}
_AUX_TOPIC = re.compile(r"therm|boson|lepton|lwir|infra|depth|(?<![a-z])t?ir(?![a-z])", re.I)

Fields = dict[str, Any]


def load_rig(path: Path) -> Rig:
    fields = read_yaml(path)
    try:
        if "homography" in fields:
            rig = _homography_rig(fields)
        elif "cam0" in fields:
            rig = _kalibr_rig(fields)
        elif "rgb_camera_info" in fields:
            rig = _camera_info_rig(fields, path.parent)
        else:
            raise UserError("It must hold 'homography', 'rgb_camera_info' or Kalibr's 'cam0'.")
        if not rig.overlap():
            raise UserError("By it, the two cameras' views do not overlap.")
    except UserError as error:
        raise UserError(f"Cannot use the rig file {path}. {error}") from error
    return rig


def mapping_text(mapping: Mapping) -> str:
    """A rig file's content."""
    rows = mapping.homography / mapping.homography[2, 2]
    fields: Fields = {
        "rgb_size": list(mapping.rgb_size),
        "aux_size": list(mapping.aux_size),
        "homography": rows.round(9).tolist(),
    }
    if mapping.distortion:
        fields["aux_distortion"] = round(mapping.distortion, 6)
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None)


def _homography_rig(fields: Fields) -> Rig:
    _refuse_other_keys(fields, {"homography", "rgb_size", "aux_size", "aux_distortion"})
    homography = _invertible(_matrix(fields, "homography", 3, 3), "homography")
    distortion = _number(fields, "aux_distortion", 0.0)
    return Mapping(
        _size(fields, "rgb_size"), _size(fields, "aux_size"), homography, distortion
    ).rig()


def _kalibr_rig(fields: Fields) -> Rig:
    names = [name for index in range(len(fields)) if (name := f"cam{index}") in fields]
    _refuse_other_keys(fields, {*names, "rgb_camera", "aux_camera", *_CAMERA_KEYS})
    if len(names) < 2 or not all(isinstance(fields[name], dict) for name in names):
        raise UserError("A Kalibr camchain must describe at least two cameras.")
    rgb, aux = _kalibr_roles(fields, names)

    def from_first(name: str) -> np.ndarray:
        steps = (_rigid(fields[n], "T_cn_cnm1") for n in names[1 : names.index(name) + 1])
        return reduce(lambda chain, step: step @ chain, steps, np.eye(4))

    return Rig.from_cameras(
        _kalibr_camera(fields[rgb], _is_raw(fields, "rgb_image", "raw")),
        _kalibr_camera(fields[aux], _is_raw(fields, "aux_image", "raw")),
        from_first(aux) @ np.linalg.inv(from_first(rgb)),
        _distance_m(fields),
    )


def _kalibr_roles(fields: Fields, names: list[str]) -> tuple[str, str]:
    """The RGB camera's name and the second camera's."""
    rgb, aux = (
        [_choice(fields, key, names)] if key in fields else names
        for key in ("rgb_camera", "aux_camera")
    )
    pairs = [(first, second) for first in rgb for second in aux if first != second]
    by_topic = {name for name in names if _AUX_TOPIC.search(str(fields[name].get("rostopic")))}
    for likely in (pairs, [pair for pair in pairs if by_topic.intersection(pair) == {pair[1]}]):
        if len(likely) == 1:
            return likely[0]
    # With unequal resolutions a wrong guess cannot pass unnoticed: the images would be refused.
    if len(pairs) == len(names) == 2 and len({_size(fields[n], "resolution") for n in names}) == 2:
        return pairs[0]
    raise UserError(
        "It does not say which camera is which. "
        "Add two lines such as 'rgb_camera: cam0' and 'aux_camera: cam1'."
    )


def _kalibr_camera(fields: Fields, raw: bool) -> Camera:
    _choice(fields, "camera_model", ["pinhole"], "pinhole")
    fx, fy, cx, cy = _matrix(fields, "intrinsics", 1, 4)[0]
    matrix = _invertible(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), "intrinsics")
    lens = _distortion(fields, "distortion_coeffs") if raw else ("none", ())
    return Camera(_size(fields, "resolution"), matrix, *lens)


def _camera_info_rig(fields: Fields, folder: Path) -> Rig:
    _refuse_other_keys(fields, {"rgb_camera_info", "aux_camera_info", "rgb_to_aux", *_CAMERA_KEYS})
    cameras = []
    for role in ("rgb", "aux"):
        path = folder / Path(str(_value(fields, f"{role}_camera_info"))).expanduser()
        info, raw = read_yaml(path), _is_raw(fields, f"{role}_image")
        try:
            cameras.append(_camera_info(info, raw))
        except UserError as error:
            raise UserError(f"In {path}: {error}") from error
    return Rig.from_cameras(
        cameras[0], cameras[1], _rigid(fields, "rgb_to_aux"), _distance_m(fields)
    )


def _camera_info(info: Fields, raw: bool) -> Camera:
    width, height = (int(_number(info, key)) for key in ("image_width", "image_height"))
    check_size((width, height))
    if raw:
        matrix = _invertible(_matrix(info, "camera_matrix", 3, 3), "camera_matrix")
        return Camera((width, height), matrix, *_distortion(info, "distortion_coefficients"))
    matrix = _matrix(info, "projection_matrix", 3, 4)[:, :3]
    matrix = matrix @ _matrix(info, "rectification_matrix", 3, 3)
    return Camera((width, height), _invertible(matrix, "projection_matrix"))


def _distortion(fields: Fields, key: str) -> tuple[str, tuple[float, ...]]:
    model = _choice(fields, "distortion_model", DISTORTION_MODELS)
    if model == "none":
        return model, ()
    coefficients = _numbers(fields, key)
    if coefficients.size not in DISTORTION_MODELS[model]:
        counts = " or ".join(map(str, DISTORTION_MODELS[model]))
        raise UserError(f"'{model}' takes {counts} numbers in '{key}', not {coefficients.size}.")
    return model, tuple(coefficients)


def _distance_m(fields: Fields) -> float:
    key = "working_distance_m"
    distance_m = _number(fields, key, DEFAULT_DISTANCE_M)
    if distance_m <= 0:
        raise UserError(f"'{key}' must be above zero.")
    return distance_m


def _is_raw(fields: Fields, key: str, default: str | None = None) -> bool:
    return _choice(fields, key, ["raw", "rectified"], default) == "raw"


def _choice(fields: Fields, key: str, known: Collection[str], default: str | None = None) -> str:
    name = fields.get(key, default)
    if name is None:
        raise UserError(f"'{key}' is missing. Choose from: {', '.join(known)}.")
    if not isinstance(name, str) or name not in known:
        raise unknown_name(key, name if isinstance(name, str) else type(name).__name__, known)
    return name


def _rigid(fields: Fields, key: str) -> np.ndarray:
    matrix = _matrix(fields, key, 4, 4)
    rotation = matrix[:3, :3]
    turns = np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) and np.linalg.det(rotation) > 0
    if not turns or not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise UserError(f"'{key}' must be a rotation beside a translation, over 0, 0, 0, 1.")
    if (baseline_m := np.linalg.norm(matrix[:3, 3])) > 3:
        raise UserError(f"'{key}' puts the cameras {baseline_m:.0f} m apart. Is it in metres?")
    return matrix


def _invertible(matrix: np.ndarray, key: str) -> np.ndarray:
    if np.linalg.matrix_rank(matrix) < 3:
        raise UserError(f"'{key}' cannot be inverted. Has the camera been calibrated?")
    return matrix


def _size(fields: Fields, key: str) -> Size:
    width, height = map(int, _matrix(fields, key, 1, 2)[0])
    check_size((width, height))
    return width, height


def _number(fields: Fields, key: str, default: float | None = None) -> float:
    if default is not None and key not in fields:
        return default
    return _matrix(fields, key, 1, 1).item()


def _matrix(fields: Fields, key: str, rows: int, columns: int) -> np.ndarray:
    numbers = _numbers(fields, key)
    if numbers.size != rows * columns:
        raise UserError(f"'{key}' must hold {rows * columns} number(s), not {numbers.size}.")
    return numbers.reshape(rows, columns)


def _numbers(fields: Fields, key: str) -> np.ndarray:
    """A number, a list, a list of rows or CameraInfo's `data`, flattened."""
    value = _value(fields, key)
    value = value.get("data") if isinstance(value, dict) else value
    rows: list[Any] = value if isinstance(value, list) else [value]
    try:
        # float() also takes 1e-05, which YAML reads as text.
        numbers = [float(v) for row in rows for v in (row if isinstance(row, list) else [row])]
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"'{key}' must hold only numbers, with commas between them.") from error
    if not np.isfinite(numbers).all():
        raise UserError(f"'{key}' must hold only finite numbers.")
    return np.array(numbers)


def _value(fields: Fields, key: str) -> Any:
    if fields.get(key) is None:
        raise UserError(f"'{key}' is missing.")
    return fields[key]


def _refuse_other_keys(fields: Fields, known: set[str]) -> None:
    for key in fields:
        if key not in known:
            raise unknown_name("key", str(key), known)
