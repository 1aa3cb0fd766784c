"""One camera's calibration, under the keys of whichever tool saved it."""

import numpy as np

from ..core.errors import UserError
from ..sensors.geometry import Size, check_size
from .fields import Fields, choice, first_key, invertible, matrix, number, numbers, size
from .lens import DISTORTION_MODELS, Camera

_MATRIX = ("camera_matrix", "intrinsics", "cameraMatrix", "k", "K")
_COEFFICIENTS = (
    *("distortion_coefficients", "distortion_coeffs", "distCoeffs"),
    *("dist_coeffs", "dist_coeff", "d", "D"),
)
_SIZE = ("resolution", "image_size", "imageSize")
_MODEL_NAMES = {
    **{name: name for name in DISTORTION_MODELS},
    **dict.fromkeys(("radial-tangential", "radial_tangential", "radtan8"), "radtan"),
    **dict.fromkeys(("equi", "fisheye", "kannala_brandt"), "equidistant"),
}
_CAMODOCAL = {
    "PINHOLE": ("radtan", "fx fy cx cy", "k1 k2 p1 p2"),
    "PINHOLE_FULL": ("radtan", "fx fy cx cy", "k1 k2 p1 p2 k3 k4 k5 k6"),
    "KANNALA_BRANDT": ("equidistant", "mu mv u0 v0", "k2 k3 k4 k5"),
}
"""VINS's camera files, by `model_type`: the lens, and the names of its numbers."""


def read_camera(fields: Fields, raw: bool) -> Camera:
    """Where there is no projection matrix, a rectified image keeps the raw one's intrinsics."""
    if "projection_parameters" in fields:
        fields = _from_camodocal(fields)
    choice(fields, "camera_model", ["pinhole"], "pinhole")
    image_size, crop = _cropped(fields, _full_size(fields))
    if raw:
        return Camera(image_size, crop @ _intrinsics(fields), *_distortion(fields))
    return Camera(image_size, crop @ _rectified(fields)[0])


def stereo_offset_m(fields: Fields) -> np.ndarray:
    """Where the projection matrix puts the first of two rectified cameras, seen from this one."""
    return np.linalg.solve(*_rectified(fields))


def _rectified(fields: Fields) -> tuple[np.ndarray, np.ndarray]:
    """The rectified image's camera matrix, and the projection's last column."""
    if not (key := first_key(fields, "projection_matrix", "p", "P")):
        return _intrinsics(fields), np.zeros(3)
    projection = matrix(fields, key, 3, 4)
    turn_key = first_key(fields, "rectification_matrix", "r", "R")
    turn = matrix(fields, turn_key, 3, 3) if turn_key else np.eye(3)
    return invertible(projection[:, :3] @ turn, key), projection[:, 3]


def _full_size(fields: Fields) -> Size:
    if key := first_key(fields, *_SIZE):
        return size(fields, key)
    prefix = "" if "width" in fields else "image_"
    width, height = (int(number(fields, prefix + side)) for side in ("width", "height"))
    check_size((width, height))
    return width, height


def _cropped(fields: Fields, full: Size) -> tuple[Size, np.ndarray]:
    """The size after CameraInfo's `roi` and `binning`, and the homography to it."""
    roi = fields["roi"] if isinstance(fields.get("roi"), dict) else {}
    x, y, width, height = (
        number(roi, key, 0) for key in ("x_offset", "y_offset", "width", "height")
    )
    across, down = (max(1, number(fields, key, 1)) for key in ("binning_x", "binning_y"))
    binned = int((width or full[0]) / across), int((height or full[1]) / down)
    check_size(binned)
    shift_x, shift_y = (0.5 - x) / across - 0.5, (0.5 - y) / down - 0.5
    return binned, np.array([[1 / across, 0, shift_x], [0, 1 / down, shift_y], [0, 0, 1]])


def _intrinsics(fields: Fields) -> np.ndarray:
    key = first_key(fields, *_MATRIX) or _MATRIX[0]
    if key != "intrinsics" or numbers(fields, key).size == 9:
        return invertible(matrix(fields, key, 3, 3), key)
    fx, fy, cx, cy = matrix(fields, key, 1, 4)[0]
    return invertible(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), key)


def _distortion(fields: Fields) -> tuple[str, tuple[float, ...]]:
    named = fields.get("distortion_model")
    key = first_key(fields, *_COEFFICIENTS)
    if named == "none" or not (named or key):
        return "none", ()
    # OpenCV's files name no model. Its calibration sample marks the fisheye one.
    named = named or ("fisheye" if fields.get("fisheye_model") else "plumb_bob")
    model = _MODEL_NAMES[choice({"distortion_model": named}, "distortion_model", _MODEL_NAMES)]
    found = numbers(fields, key or _COEFFICIENTS[0])
    counts = DISTORTION_MODELS[model]
    if not found[counts[-1] :].any():  # Drivers pad with zeros.
        found = found[: counts[-1]]
    if not found.any() and model != "equidistant":
        return "none", ()
    if found.size not in counts:
        listed = " or ".join(map(str, counts[:2]))
        listed += f" numbers (or {', '.join(map(str, counts[2:]))})" if counts[2:] else " numbers"
        raise UserError(f"'{named}' takes {listed} in '{key}', not {found.size}.")
    return model, tuple(found)


def _from_camodocal(fields: Fields) -> Fields:
    model, intrinsics, coefficients = _CAMODOCAL[
        choice(fields, "model_type", _CAMODOCAL, "PINHOLE")
    ]
    groups = (fields.get(f"{group}_parameters") for group in ("projection", "distortion"))
    named = {key: found for g in groups if isinstance(g, dict) for key, found in g.items()}
    return fields | {
        "distortion_model": model,
        "intrinsics": [number(named, key) for key in intrinsics.split()],
        "distortion_coefficients": [number(named, key, 0) for key in coefficients.split()],
    }
