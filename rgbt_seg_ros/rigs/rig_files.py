"""The kinds of rig file. `docs/sensors.md` shows each."""

import re
from functools import reduce
from pathlib import Path

import numpy as np
import yaml

from ..core.errors import UserError
from .camera_files import read_camera
from .fields import (
    Fields,
    choice,
    first_key,
    invertible,
    matrix,
    number,
    read_fields,
    refuse_typos,
    size,
    value,
)
from .lens import Camera
from .poses import read_pose
from .rig import Mapping, Rig

DEFAULT_DISTANCE_M = 10.0
_LONGEST_BASELINE_M = 3

_CAMERA_KEYS = {"rgb_image", "aux_image", "working_distance_m"}
_AUX_TOPIC = re.compile(r"therm|boson|lepton|lwir|infra|depth|(?<![a-z])t?ir(?![a-z])", re.I)
_RGB_TOPIC = re.compile(r"rgb|colou?r|visible", re.I)
_BODY_TO_CAMERA = ("T_cam_imu", "T_cam_body")
_CAMERA_TO_BODY = ("T_imu_cam", "T_body_cam", "T_BS")
_OPENCV_STEREO = {
    "camera_matrix": ("M", "K", "cameraMatrix"),
    "distortion_coefficients": ("D", "distCoeffs"),
}
"""The names of a camera's numbers, before its 1 or 2."""


def load_rig(path: Path) -> Rig:
    fields = read_fields(path)
    try:
        if "homography" in fields:
            rig = _homography_rig(fields)
        elif "rgb_camera_info" in fields:
            rig = _camera_files_rig(fields, path.parent)
        elif chain := _chain(fields, path.parent):
            rig = _chain_rig(fields, chain)
        else:
            raise UserError("It must hold 'homography', 'rgb_camera_info' or Kalibr's 'cam0'.")
        if not rig.overlap():
            hint = "" if "homography" in fields else " A quaternion's order is x, y, z, w."
            raise UserError(f"By it, the two cameras' views do not overlap.{hint}")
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
    refuse_typos(fields, {"homography", "rgb_size", "aux_size", "aux_distortion"})
    homography = invertible(matrix(fields, "homography", 3, 3), "homography")
    distortion = number(fields, "aux_distortion", 0.0)
    return Mapping(size(fields, "rgb_size"), size(fields, "aux_size"), homography, distortion).rig()


def _chain(fields: Fields, folder: Path) -> dict[str, Fields]:
    """The cameras as Kalibr lists them, from its file, VINS-Fusion's or OpenCV's stereo one."""
    names = sorted((key for key in fields if re.fullmatch(r"cam\d\d?", str(key))), key=_cam_number)
    if names:
        return {name: fields[name] for name in names}
    if "cam0_calib" in fields:
        return {
            name: _beside(fields, f"{name}_calib", folder)
            | {"T_body_cam": value(fields, f"body_T_{name}"), "rostopic": fields.get(topic)}
            for name, topic in (("cam0", "image0_topic"), ("cam1", "image1_topic"))
        }
    if not first_key(fields, *(f"{name}1" for name in _OPENCV_STEREO["camera_matrix"])):
        return {}
    shared = {key: given for key, given in fields.items() if key not in ("R", "P", "T")}
    first, second = (
        shared
        | {
            key: value(fields, first_key(fields, *(n + digit for n in names)) or names[0] + digit)
            for key, names in _OPENCV_STEREO.items()
        }
        | ({"resolution": fields[own]} if (own := f"imageSize{digit}") in fields else {})
        for digit in "12"
    )
    return {"cam0": first, "cam1": second | {"T_cn_cnm1": {k: value(fields, k) for k in "RT"}}}


def _cam_number(name: str) -> int:
    return int(name.removeprefix("cam"))


def _chain_rig(fields: Fields, chain: dict[str, Fields]) -> Rig:
    refuse_typos(fields, {"rgb_camera", "aux_camera", *_CAMERA_KEYS})
    if len(chain) < 2 or not all(isinstance(camera, dict) for camera in chain.values()):
        raise UserError("A Kalibr camchain must describe at least two cameras.")
    rgb, aux = _roles(fields, chain)
    return _rig(
        fields,
        _camera(chain[rgb], _is_raw(fields, "rgb_image", "raw"), rgb),
        _camera(chain[aux], _is_raw(fields, "aux_image", "raw"), aux),
        _between(chain, rgb, aux),
    )


def _between(chain: dict[str, Fields], source: str, target: str) -> np.ndarray:
    """From one camera's frame to another's: along the chain, or else through the IMU."""
    first, last = sorted((source, target), key=_cam_number)
    links = [chain.get(f"cam{n + 1}", {}) for n in range(_cam_number(first), _cam_number(last))]
    if all("T_cn_cnm1" in link for link in links):
        forwards = reduce(np.matmul, [read_pose(link, "T_cn_cnm1") for link in links[::-1]])
        return forwards if source == first else np.linalg.inv(forwards)
    return _from_body(chain[target]) @ np.linalg.inv(_from_body(chain[source]))


def _from_body(camera: Fields) -> np.ndarray:
    key = first_key(camera, *_BODY_TO_CAMERA, *_CAMERA_TO_BODY)
    if key is None:
        raise UserError(
            "It does not say where the cameras are: give 'T_cn_cnm1' after the first camera, "
            "or 'T_cam_imu' or 'T_imu_cam' for each."
        )
    pose = read_pose(camera, key)
    return pose if key in _BODY_TO_CAMERA else np.linalg.inv(pose)


def _roles(fields: Fields, chain: dict[str, Fields]) -> tuple[str, str]:
    """The RGB camera's name and the second camera's."""
    rgb, aux = (
        [choice(fields, key, chain)] if key in fields else list(chain)
        for key in ("rgb_camera", "aux_camera")
    )
    pairs = [(first, second) for first in rgb for second in aux if first != second]
    named_aux, named_rgb = (
        {name for name, camera in chain.items() if words.search(str(camera.get("rostopic")))}
        for words in (_AUX_TOPIC, _RGB_TOPIC)
    )
    by_aux = [pair for pair in pairs if named_aux.intersection(pair) == {pair[1]}]
    by_rgb = [pair for pair in by_aux or pairs if (named_rgb - named_aux) & {*pair} == {pair[0]}]
    for likely in (pairs, by_aux, by_rgb):
        if len(likely) == 1:
            return likely[0]
    # With unequal resolutions a wrong guess cannot pass unnoticed: the images would be refused.
    if len(pairs) == len(chain) == 2 and len({_camera(chain[n], False, n).size for n in chain}) > 1:
        return pairs[0]
    raise UserError(
        "It does not say which camera is which. "
        "Add two lines such as 'rgb_camera: cam0' and 'aux_camera: cam1'."
    )


def _camera_files_rig(fields: Fields, folder: Path) -> Rig:
    refuse_typos(fields, {"rgb_camera_info", "aux_camera_info", *_CAMERA_KEYS})
    rgb, aux = (_beside(fields, f"{role}_camera_info", folder) for role in ("rgb", "aux"))
    cameras = [
        _camera(info, _is_raw(fields, f"{role}_image"), f"{role}_camera_info")
        for role, info in (("rgb", rgb), ("aux", aux))
    ]
    if "rgb_to_aux" in fields and "aux_to_rgb" in fields:
        raise UserError("Give 'rgb_to_aux' or 'aux_to_rgb', not both.")
    key = first_key(fields, "aux_to_rgb")
    if key or first_key(fields, "rgb_to_aux") or not first_key(rgb, *_CAMERA_TO_BODY):
        key = key or "rgb_to_aux"
        given = (
            _beside(fields, key, folder) if isinstance(fields.get(key), str) else fields.get(key)
        )
        pose = read_pose({key: given}, key)
        pose = np.linalg.inv(pose) if _moves_aux_to_rgb(given, key, rgb, aux) else pose
    else:
        pose = _from_body(aux) @ np.linalg.inv(_from_body(rgb))
    return _rig(fields, cameras[0], cameras[1], pose)


def _moves_aux_to_rgb(pose: object, key: str, rgb: Fields, aux: Fields) -> bool:
    """A transform from TF names its frames, and moves points from the child to the parent."""
    child = pose.get("child_frame_id") if isinstance(pose, dict) else None
    frames = [info["header"].get("frame_id") if _has_header(info) else None for info in (rgb, aux)]
    if child and frames.count(child) == 1:
        return child == frames[1]
    return key == "aux_to_rgb"


def _has_header(info: Fields) -> bool:
    return isinstance(info.get("header"), dict)


def _beside(fields: Fields, key: str, folder: Path) -> Fields:
    """What `key` holds, or the file that it names."""
    given = value(fields, key)
    return given if isinstance(given, dict) else read_fields(folder / Path(str(given)).expanduser())


def _camera(fields: Fields, raw: bool, name: str) -> Camera:
    try:
        return read_camera(fields, raw)
    except UserError as error:
        raise UserError(f"In {name}: {error}") from error


def _rig(fields: Fields, rgb: Camera, aux: Camera, rgb_to_aux: np.ndarray) -> Rig:
    if (baseline_m := np.linalg.norm(rgb_to_aux[:3, 3])) > _LONGEST_BASELINE_M:
        raise UserError(f"It puts the cameras {baseline_m:.0f} m apart. Is it in metres?")
    distance_m = number(fields, "working_distance_m", DEFAULT_DISTANCE_M)
    if distance_m <= 0:
        raise UserError("'working_distance_m' must be above zero.")
    return Rig.from_cameras(rgb, aux, rgb_to_aux, distance_m)


def _is_raw(fields: Fields, key: str, default: str | None = None) -> bool:
    return choice(fields, key, ["raw", "rectified"], default) == "raw"
