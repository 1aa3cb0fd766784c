"""Cameras and rigs from CameraInfo messages and static transforms."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import UserError
from ..sensors.geometry import Size, same_aspect
from .camera_files import read_camera, stereo_offset_m
from .fields import Fields
from .lens import Camera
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
    """Of the region of interest, before any binning."""
    matrix: tuple[float, ...]
    model: str
    coefficients: tuple[float, ...]
    offset_m: tuple[float, ...]
    """Added to points in `frame_id`, for the second of two rectified cameras that share a frame."""

    @classmethod
    def from_message(cls, info: Any, image_topic: str) -> "Intrinsics | None":
        """None for an uncalibrated camera. As in image_proc, `rect` in a name means rectified."""
        is_raw = not re.search(r"(?<![a-z])rect|undistort", image_topic.lower())
        fields = _as_in_a_file(info)
        try:
            camera = read_camera(fields, is_raw)
            offset_m = np.zeros(3) if is_raw else stereo_offset_m(fields)
        except UserError:
            return None
        lens = tuple(camera.matrix.ravel()), camera.model, camera.coefficients
        return cls(info.header.frame_id, camera.size, *lens, tuple(offset_m))

    def camera(self, image_size: Size) -> Camera | None:
        """For images of this size, however they were binned. None if they cannot be its own."""
        width, height = self.size
        if width == image_size[0] and 0 < height - image_size[1] <= _TELEMETRY_ROWS:
            height = image_size[1]
        if not same_aspect((width, height), image_size):
            return None
        whole = Camera(
            (width, height), np.reshape(self.matrix, (3, 3)), self.model, self.coefficients
        )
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


def _as_in_a_file(info: Any) -> Fields:
    """Without what a driver has left at zero, and without binning, which the image's size shows."""
    # ROS 1 spells them in capitals.
    arrays = {
        n: np.array(getattr(info, n if hasattr(info, n) else n.upper()), float) for n in "dkrp"
    }
    fields: Fields = {name: values.tolist() for name, values in arrays.items() if values.any()}
    if "d" in fields or (info.distortion_model == "equidistant" and arrays["d"].size):
        fields |= {"distortion_model": info.distortion_model, "d": arrays["d"].tolist()}
    roi = {name: getattr(info.roi, name) for name in ("x_offset", "y_offset", "width", "height")}
    window = roi if roi["width"] and roi["height"] else {}
    return fields | {"width": info.width, "height": info.height, "roi": window}
