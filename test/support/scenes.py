"""Drawn scenes with enough edges for the alignment check, and the messages that describe rigs."""

from functools import cache

import cv2
import numpy as np

from rgbt_seg_ros.bags.channel import standard_types

SIZE = (320, 240)


@cache
def views(seed):
    """RGB and 16-bit thermal of the same shapes, whose brightness and heat are unrelated."""
    random = np.random.default_rng(seed)
    rgb, heat = np.full((*SIZE[::-1], 3), 110, np.uint8), np.full(SIZE[::-1], 110, np.uint8)
    for _ in range(90):
        centre, sides = random.uniform(0, SIZE), random.uniform(8, 60, 2)
        corners = cv2.boxPoints((centre, sides, random.uniform(0, 180))).astype(np.int32)
        for picture in (rgb, heat):
            cv2.fillConvexPoly(picture, corners, 3 * [int(random.integers(40, 220))])
    noise = random.integers(0, 4, (2, *SIZE[::-1]), np.uint8)
    return rgb + noise[0, ..., None], 7000 + 4 * heat.astype(np.uint16) + noise[1]


def moved(image, dx=0.0, dy=0.0, zoom=1.0):
    matrix = cv2.getRotationMatrix2D(((SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2), 0, zoom)
    matrix[:, 2] += dx, dy
    return cv2.warpAffine(image, matrix, SIZE, borderMode=cv2.BORDER_REFLECT)


def mirrored(image):
    return cv2.flip(image, 1)


def room_m(seed=0):
    """The depth of a floor, two walls and a far wall."""
    x, y = np.meshgrid(*(np.linspace(-0.6, 0.6, side) for side in SIZE))
    depth = 1 / np.maximum.reduce([y / 1.1, np.abs(x) / 1.4, np.full_like(x, 1 / 6)])
    return (depth + np.random.default_rng(seed).normal(0, 0.002, depth.shape)).astype(np.float32)


def _new(name, *fields, **named):
    return standard_types().types[name.replace("/", "/msg/")](*fields, **named)


def _header(frame_id):
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", 0, 0), frame_id)


def camera_info(frame_id, focal=300.0, size=SIZE, d=(), rectified_focal=None, roi=(0, 0, 0, 0)):
    def matrix(f):
        return np.array([[f, 0, (size[0] - 1) / 2], [0, f, (size[1] - 1) / 2], [0, 0, 1]]) * bool(f)

    return _new(
        "sensor_msgs/CameraInfo",
        _header(frame_id),
        *size[::-1],
        "plumb_bob",
        np.array(d, float),
        matrix(focal).ravel(),
        np.eye(3).ravel(),
        np.pad(matrix(rectified_focal or focal), ((0, 0), (0, 1))).ravel(),
        0,
        0,
        _new("sensor_msgs/RegionOfInterest", roi[0], roi[1], roi[3], roi[2], False),
    )


def tf_message(*links):
    """Each link is a parent, a child, a translation and a quaternion."""
    return _new(
        "tf2_msgs/TFMessage",
        [
            _new(
                "geometry_msgs/TransformStamped",
                _header(parent),
                child,
                _new(
                    "geometry_msgs/Transform",
                    _new("geometry_msgs/Vector3", *map(float, shift)),
                    _new("geometry_msgs/Quaternion", *map(float, turn)),
                ),
            )
            for parent, child, shift, turn in links
        ],
    )
