"""Boxes on flat ground, ray-cast through any lens and pose into exact labels and depth."""

import cv2
import numpy as np

from rgbt_seg_ros.consumers.scan import BEAM_ANGLE
from rgbt_seg_ros.demo.scene import CAMERA_POSE, CLASSES
from rgbt_seg_ros.rigs.lens import Camera
from rgbt_seg_ros.sensors.geometry import pixel_grid

SIZE = (320, 240)
MATRIX = np.array([[250, 0, 158], [0, 252, 122], [0, 0, 1.0]])
LENSES = {
    "rectified": Camera(SIZE, MATRIX),
    "barrel": Camera(SIZE, MATRIX, "plumb_bob", (-0.3, 0.09, 0.002, -0.001, 0)),
    "fisheye": Camera(SIZE, MATRIX * [[0.7], [0.7], [1]], "equidistant", (0.02, -0.01, 0, 0)),
}


def pose(x=0.0, y=0.0, z=1.2, yaw=0.0, down=0.0, roll=0.0):
    """Metres and degrees."""
    result = np.eye(4)
    for axis in np.diag(np.radians([roll, down, yaw])):
        result[:3, :3] = cv2.Rodrigues(axis)[0] @ result[:3, :3]
    result[:3] = np.column_stack([result[:3, :3] @ CAMERA_POSE[:3, :3], (x, y, z)])
    return result


@np.errstate(divide="ignore", invalid="ignore")
def render(view, *boxes, floor=0.0):
    """Labels, confidence and depth. A box is a class, and its two corners over the ground."""
    points = view.camera.points(pixel_grid(SIZE, SIZE))
    rays = np.dstack([points, np.ones(SIZE[::-1])]) @ view.pose[:3, :3].T
    eye = view.pose[:3, 3] - (0, 0, view.ground_height)
    depth = np.where(rays[..., 2] < 0, (floor - eye[2]) / rays[..., 2], np.inf)
    labels = np.where(depth < np.inf, CLASSES.index("road"), CLASSES.index("sky")).astype(np.uint8)
    for name, *corners in boxes:
        low, high = ((corner - eye) / rays for corner in np.array(corners))
        enters, leaves = np.minimum(low, high).max(axis=-1), np.maximum(low, high).min(axis=-1)
        hit = (enters > 0) & (enters <= leaves) & (enters < depth)
        labels[hit], depth[hit] = CLASSES.index(name), enters[hit]
    return labels, np.full_like(labels, 255), depth.astype(np.float32)


def beam(x, y):
    """The index of the beam through a place in the base frame."""
    return np.rint((np.arctan2(y, x) + np.pi) / BEAM_ANGLE).astype(int) % 720


def places(cloud, camera_pose):
    """A cloud's points in the base frame."""
    optical = np.column_stack([cloud.points[axis] for axis in "xyz"])
    return optical @ camera_pose[:3, :3].T + camera_pose[:3, 3]
