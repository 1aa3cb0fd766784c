"""The robot's fixed frames, from `/tf_static`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .poses import rigid, rotation_matrix

TF_STATIC = "/tf_static"


@dataclass(frozen=True, eq=False)
class StaticTransforms:
    """It never changes, so threads may share it."""

    links: Mapping[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    """For each frame: its parent, and the 4x4 that takes its points there."""

    def with_message(self, message: Any) -> "StaticTransforms":
        """Adds a TFMessage from rclpy or rosbags. As in tf2, a frame's latest parent counts."""
        links = dict(self.links)
        for stamped in message.transforms:
            if (matrix := _matrix(stamped.transform)) is not None:
                links[_name(stamped.child_frame_id)] = _name(stamped.header.frame_id), matrix
        return StaticTransforms(links)

    def lookup(self, target: str, source: str) -> np.ndarray | None:
        """The 4x4 that takes points in `source` to `target`; None if no chain joins them."""
        from_target = self._to_ancestors(_name(target))
        for frame, from_source in self._to_ancestors(_name(source)).items():
            if frame in from_target:
                return np.linalg.inv(from_target[frame]) @ from_source
        return None

    def _to_ancestors(self, frame: str) -> dict[str, np.ndarray]:
        found = {frame: np.eye(4)}
        while frame in self.links and self.links[frame][0] not in found:
            parent, step = self.links[frame]
            found[parent], frame = step @ found[frame], parent
        return found


def _name(frame_id: str) -> str:
    """ROS 1 allowed a leading slash."""
    return frame_id.lstrip("/")


def _matrix(transform: Any) -> np.ndarray | None:
    """None for one that tf2 would refuse too."""
    turn, shift = transform.rotation, transform.translation
    quaternion = np.array([turn.x, turn.y, turn.z, turn.w], float)
    translation = np.array([shift.x, shift.y, shift.z], float)
    if not (abs(np.linalg.norm(quaternion) - 1) < 0.1 and np.isfinite(translation).all()):
        return None
    return rigid(rotation_matrix(quaternion), translation)
