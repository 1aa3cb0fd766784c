"""Cameras and rigs from CameraInfo messages and static transforms."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..sensors.geometry import Box, Size, same_aspect
from .lens import DISTORTION_MODELS, Camera
from .rig import Rig, resized_camera
from .rig_files import DEFAULT_DISTANCE_M
from .transforms import StaticTransforms

TRANSPORT_SUFFIXES = ("/compressed", "/compressedDepth", "/zstd", "/ffmpeg", "/foxglove", "/theora")

_TELEMETRY_ROWS = 3


def base_topic(image_topic: str) -> str:
    return re.sub(f"({'|'.join(TRANSPORT_SUFFIXES)})$", "", image_topic)


def info_topic(image_topic: str) -> str:
    """Where image_transport looks for an image's CameraInfo."""
    parent, slash, _ = base_topic(image_topic).rpartition("/")
    return f"{parent}{slash}camera_info"


@dataclass(frozen=True)
class Intrinsics:
    """What a CameraInfo says of the images on one topic. Equal messages give equal values."""

    frame_id: str
    size: Size
    """Of the whole sensor."""
    window: Box
    matrix: tuple[float, ...]
    model: str
    coefficients: tuple[float, ...]
    offset_m: tuple[float, ...]
    """Added to points in `frame_id`, for the second of two rectified cameras that share a frame."""

    @classmethod
    def from_message(cls, info: Any, image_topic: str) -> "Intrinsics | None":
        """None for an uncalibrated camera. As in image_proc, `rect` in a name means rectified."""
        # ROS 1 spells them in capitals.
        d, k, r, p = (
            np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)
            for name in "dkrp"
        )
        matrix, turn, projection = k.reshape(3, 3), r.reshape(3, 3), p.reshape(3, 4)
        model, offset_m = info.distortion_model, np.zeros(3)
        if re.search(r"(?<![a-z])rect|undistort", image_topic.lower()):
            d = d[:0]
            if _is_usable(projection[:, :3]):
                matrix = projection[:, :3] @ (turn if _is_usable(turn) else np.eye(3))
                offset_m = np.linalg.solve(matrix, projection[:, 3])
        if not d.any():
            model, d = "none", d[:0]
        # OpenCV's calibration pads the rational model with zeros to 14 terms.
        d = d if d[8:].any() else d[:8]
        known = d.size in DISTORTION_MODELS.get(model, ()) and np.isfinite([*d, *offset_m]).all()
        if not (known and _is_usable(matrix) and info.width and info.height):
            return None
        roi, size = info.roi, (int(info.width), int(info.height))
        window = Box(roi.x_offset, roi.y_offset, roi.width, roi.height)
        window = window if min(window.size) else Box(0, 0, *size)
        numbers = tuple(matrix.ravel()), model, tuple(d), tuple(offset_m)
        return cls(info.header.frame_id, size, window, *numbers)

    def camera(self, image_size: Size) -> Camera | None:
        """For images of this size, however they were binned. None if they cannot be its own."""
        matrix = np.reshape(self.matrix, (3, 3))
        shift = np.array([[1, 0, -self.window.x], [0, 1, -self.window.y], [0, 0, 1]])
        width, height = self.window.size
        if width == image_size[0] and 0 < height - image_size[1] <= _TELEMETRY_ROWS:
            height = image_size[1]
        if not same_aspect((width, height), image_size):
            return None
        whole = Camera((width, height), shift @ matrix, self.model, self.coefficients)
        return resized_camera(whole, image_size)


def rig_from_messages(
    intrinsics: tuple[Intrinsics, Intrinsics],
    sizes: tuple[Size, Size],
    rgb_to_aux: np.ndarray,
) -> Rig | None:
    """Each pair is the RGB camera's and the other's. None if they do not describe these images."""
    rgb, aux = (each.camera(size) for each, size in zip(intrinsics, sizes, strict=True))
    if not (rgb and aux):
        return None
    if np.allclose(rgb_to_aux, np.eye(4)):
        rgb_to_aux = np.eye(4)
        rgb_to_aux[:3, 3] = np.subtract(intrinsics[1].offset_m, intrinsics[0].offset_m)
        alike = np.allclose(resized_camera(aux, rgb.size).matrix, rgb.matrix, atol=0.5)
        if alike and aux.coefficients == rgb.coefficients and not rgb_to_aux[:3, 3].any():
            return Rig.same_view(*sizes)
    rig = Rig.from_cameras(rgb, aux, rgb_to_aux, DEFAULT_DISTANCE_M)
    return rig if rig.overlap() else None


def pose_between(
    intrinsics: tuple[Intrinsics, Intrinsics],
    image_frames: tuple[str, str],
    transforms: StaticTransforms,
) -> np.ndarray | None:
    """From the RGB camera's frame to the other's. Some recorders give both images one frame."""
    rgb, aux = (each.frame_id for each in intrinsics)
    if rgb != aux and (pose := transforms.lookup(aux, rgb)) is not None:
        return pose
    return transforms.lookup(image_frames[1], image_frames[0])


def _is_usable(matrix: np.ndarray) -> bool:
    return bool(np.isfinite(matrix).all() and np.linalg.matrix_rank(matrix) == 3)
