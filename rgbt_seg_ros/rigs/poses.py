"""A rigid transform, in the forms that calibration tools and ROS write it."""

import cv2
import numpy as np

from ..core.errors import UserError
from .fields import Fields, first_key, matrix, number, numbers, value

_TRANSLATION = ("translation", "position", "T", "t", "xyz")
_ROTATION = ("rotation", "orientation", "quaternion", "R", "q", "rvec", "rpy")
_TOLERANCE = 0.02


def rotation_matrix(quaternion: np.ndarray) -> np.ndarray:
    """From x, y, z and w, of any length."""
    axis, w = quaternion[:3], quaternion[3]
    sine = np.linalg.norm(axis)
    return cv2.Rodrigues(axis / (sine or 1) * 2 * np.arctan2(sine, w))[0]


def read_pose(fields: Fields, key: str) -> np.ndarray:
    """4x4, from a matrix, from seven numbers, or from a translation and a rotation by name."""
    given = value(fields, key)
    if isinstance(given, dict) and "data" not in given:
        try:
            pose = _named_pose(given)
        except UserError as error:
            raise UserError(f"In '{key}': {error}") from error
    elif (found := numbers(fields, key)).size == 7:
        pose = rigid(_from_quaternion(found[3:], key), found[:3])
    elif found.size == 12:
        pose = np.vstack([found.reshape(3, 4), (0, 0, 0, 1)])
    else:
        pose = matrix(fields, key, 4, 4)
    rotation = pose[:3, :3]
    is_square = np.allclose(rotation @ rotation.T, np.eye(3), atol=_TOLERANCE)
    if not (is_square and np.linalg.det(rotation) > 0 and np.allclose(pose[3], (0, 0, 0, 1))):
        raise UserError(f"'{key}' must be a rotation beside a translation, over 0, 0, 0, 1.")
    return pose


def _named_pose(fields: Fields) -> np.ndarray:
    if "qw" in fields:
        prefix = next((p for p in ("p", "t") if f"{p}x" in fields), "")
        translation, quaternion = _by_name(fields, prefix, "xyz"), _by_name(fields, "q", "xyzw")
        return rigid(_from_quaternion(quaternion, "qx, qy, qz, qw"), translation)
    if (inner := first_key(fields, "transform", "pose")) is not None:
        return read_pose(fields, inner)
    shift = first_key(fields, *_TRANSLATION) or _TRANSLATION[0]
    translation = _vector(fields, shift, "xyz")
    if translation.size != 3:
        raise UserError(f"'{shift}' must hold 3 numbers, not {translation.size}.")
    return rigid(_rotation(fields, first_key(fields, *_ROTATION) or _ROTATION[0]), translation)


def _rotation(fields: Fields, key: str) -> np.ndarray:
    if key == "rpy":
        roll, pitch, yaw = (
            cv2.Rodrigues(turn)[0] for turn in np.eye(3) * matrix(fields, key, 1, 3)
        )
        return yaw @ pitch @ roll
    found = _vector(fields, key, "xyzw")
    if found.size == 9:
        return found.reshape(3, 3)
    if found.size == 4:
        return _from_quaternion(found, key)
    if found.size == 3 and key in ("rvec", "R"):
        return cv2.Rodrigues(found)[0]
    raise UserError(
        f"'{key}' must be a quaternion (x, y, z, w) or a 3x3 matrix. "
        "Put three numbers under 'rpy' (radians) or 'rvec'."
    )


def _vector(fields: Fields, key: str, names: str) -> np.ndarray:
    given = value(fields, key)
    is_named = isinstance(given, dict) and "data" not in given
    return _by_name(given, "", names) if is_named else numbers(fields, key)


def _by_name(fields: Fields, prefix: str, names: str) -> np.ndarray:
    return np.array([number(fields, prefix + name) for name in names])


def _from_quaternion(quaternion: np.ndarray, key: str) -> np.ndarray:
    if abs((length := np.linalg.norm(quaternion)) - 1) > _TOLERANCE:
        raise UserError(f"The quaternion in '{key}' must have length 1, not {length:.3g}.")
    return rotation_matrix(quaternion)


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([rotation, translation]), (0, 0, 0, 1)])
