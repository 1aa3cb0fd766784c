"""A camera over flat ground: which pixel shows a place, and how far that can be trusted.

The base frame has x ahead, y left and z up. The camera's optical frame has x right, y down and
z ahead (REP 103).
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..core.errors import UnusableFrame, UserError
from ..rigs.lens import Camera
from ..sensors.geometry import Size, pixel_grid, scaling, size_of, size_text, transform

PITCH_ERROR = np.radians(1)
"""How far a vehicle is taken to pitch, unknown to its static pose."""

_LEAST_HEIGHT_M = 0.02


class Samples:
    """A fixed table of pixels, read from each frame at a cost that ignores the image's size."""

    def __init__(self, pixels: np.ndarray, size: Size) -> None:
        """`pixels` is rows x columns x 2 in an image of `size`, and NaN where there is none."""
        self._pixels, self._size = pixels, size
        self._maps: dict[Size, np.ndarray] = {}

    def read(self, image: np.ndarray, fill: int = 0) -> np.ndarray:
        """`image` shows the same view, at any resolution."""
        size = size_of(image)
        if size not in self._maps:
            pixels = np.rint(transform(scaling(self._size, size), self._pixels))
            self._maps[size] = np.nan_to_num(pixels, nan=-1).astype(np.int16)
        no_fractions = np.empty(0, np.uint16)
        return cv2.remap(
            image, self._maps[size], no_fractions, cv2.INTER_NEAREST, borderValue=(fill,)
        )

    def read_metres(self, depth: np.ndarray) -> np.ndarray:
        """From uint16 millimetres or float metres (REP 118). NaN where nothing was measured."""
        values = self.read(depth)
        if depth.dtype == np.uint16:
            # Drivers saturate at the top of the range rather than write 0.
            metres, valid = values * np.float32(0.001), (values > 0) & (values < 65535)
        else:
            metres, valid = values.astype(np.float32), (values > 0) & (values < np.inf)
        metres[~valid] = np.nan
        return metres


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    """The lens of the image that was segmented, raw or rectified, at that image's size."""
    pose: np.ndarray | None = None
    """4x4, from the camera's optical frame to the base frame."""
    ground_height: float = 0.0
    """The ground is the plane z = `ground_height` in the base frame."""
    bonnet: float = 0.0
    """The share of the image's height, from the bottom, that shows the vehicle itself."""

    def __post_init__(self) -> None:
        if not (np.isfinite(self.camera.matrix).all() and self.camera.matrix.diagonal().min() > 0):
            raise UserError("The camera is not calibrated: its CameraInfo has no focal length.")
        if self.pose is not None and not np.isfinite(self.pose).all():
            raise UserError("The camera's pose holds a value that is not a number.")
        if not 0 <= self.bonnet < 1:
            raise UserError(
                f"bonnet is a share of the image's height, from 0 to below 1, not {self.bonnet:g}."
            )

    @cached_property
    def rotation(self) -> np.ndarray:
        return self._known_pose()[:3, :3]

    @cached_property
    def position(self) -> np.ndarray:
        """The camera's x and y in the base frame, and its height over the ground."""
        position = self._known_pose()[:3, 3] - (0, 0, self.ground_height)
        if not position[2] >= _LEAST_HEIGHT_M:
            raise UserError(
                f"The camera's pose puts it {position[2]:.2f} m above the ground. Check its "
                "transform, and set ground_height to the ground's z in base_frame."
            )
        return position

    @property
    def heading(self) -> float:
        """The angle from the base frame's x axis to where the camera looks."""
        return float(np.arctan2(self.rotation[1, 2], self.rotation[0, 2]))

    @cached_property
    def reach_m(self) -> float:
        """How far from the camera a degree of pitch and a pixel would add half to a range."""
        pixel = 1 / min(self.camera.matrix[0, 0], self.camera.matrix[1, 1])
        return float(self.position[2] / np.tan(min(3 * (PITCH_ERROR + pixel), 1)))

    def ranges(self, farthest_m: float, step: float) -> np.ndarray:
        """Steps of a share `step` of the range, or of the camera's height where that is more."""
        height = self.position[2]
        near = np.arange(step, 1, step)
        far = np.exp(np.arange(0, np.log(max(farthest_m / height, 1)), step))
        return height * np.concatenate([near, far])

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Where rays (... x 3, optical frame) appear; NaN off the image and on the bonnet."""
        ahead = rays[..., 2] > 1e-6
        pixels = np.full((*ahead.shape, 2), np.nan)
        pixels[ahead] = self.camera.pixels(rays[ahead, :2] / rays[ahead, 2:])
        return self._in_view(pixels)

    def grid(self, count: int) -> tuple[Samples, np.ndarray]:
        """About `count` pixels across the image, and their rays (3 x rows x columns, z = 1)."""
        width, height = size = self.camera.size
        step = max(1, (width * height / count) ** 0.5)
        counts = max(1, round(width / step)), max(1, round(height / step))
        pixels = np.rint(pixel_grid(size, counts))
        x, y = np.moveaxis(self.camera.points(pixels), -1, 0)
        pixels[np.isnan(x)] = np.nan
        rays = np.stack([x, y, np.ones_like(x)]).astype(np.float32)
        return Samples(self._in_view(pixels), size), rays

    def check_size(self, labels: np.ndarray) -> None:
        if size_of(labels) != tuple(self.camera.size):
            raise UnusableFrame(
                f"The image is {size_text(size_of(labels))}, but its CameraInfo describes "
                f"{size_text(self.camera.size)}."
            )

    def sees_no_ground(self) -> UserError:
        return UserError(
            f"By its pose, the camera sees no ground within {self.reach_m:.1f} m. The image's "
            "frame_id must name its optical frame, which has z ahead and y down."
        )

    def _known_pose(self) -> np.ndarray:
        if self.pose is None:
            raise UserError("The camera's pose in base_frame is not known.")
        return self.pose

    def _in_view(self, pixels: np.ndarray) -> np.ndarray:
        width, height = self.camera.size
        ends = (width - 0.5, round(height * (1 - self.bonnet)) - 0.5)
        inside = ((pixels > -0.5) & (pixels < ends)).all(axis=-1, keepdims=True)
        return np.where(inside, pixels, np.nan)
