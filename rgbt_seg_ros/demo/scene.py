"""A generated night street with exact labels: the demo's input and the tests' fixture.

The camera drives down a straight road. World coordinates are metres: x right, y up, z ahead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..datasets.dataset import Frame
from ..datasets.public import MFNET_CLASSES
from ..rigs.lens import Camera

CLASSES = (
    *MFNET_CLASSES,
    "road",
    "sidewalk",
    "building",
    "vegetation",
    "sky",
    "pole",
    "sign",
    "fence",
)
_CAMERA_HEIGHT_M, _SPEED_MPS, _NEAREST_M, _BLOCK_M = 1.4, 2.0, 3.0, 36.0

CAMERA_POSE = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, _CAMERA_HEIGHT_M], [0, 0, 0, 1]])
"""From the camera's optical frame to a base frame on the road beneath it: x ahead and z up."""

Colour = Sequence[float]


@dataclass(frozen=True)
class _Paint:
    """How a surface shows in the RGB camera, the thermal camera and the labels."""

    colour: Colour
    heat: float
    label: str = "unlabeled"
    glows: bool = False


def street_camera(size: tuple[int, int] = (640, 480)) -> Camera:
    """The lens that `street_scene` is drawn through."""
    width, height = size
    focal = 1.05 * height
    return Camera(size, np.array([[focal, 0, width / 2], [0, focal, 0.46 * height], [0, 0, 1]]))


class _Canvas:
    def __init__(self, size: tuple[int, int]) -> None:
        width, height = size
        self.rgb, self.glow = np.zeros((2, height, width, 3), np.uint8)
        self.heat, self.labels = np.zeros((2, height, width), np.uint8)
        matrix = street_camera(size).matrix
        self.focal, self.centre = matrix[0, 0], matrix[:2, 2]
        self.x = self.z = 0.0

    def polygon(self, corners: Sequence[Sequence[float]] | np.ndarray, paint: _Paint) -> None:
        """Corners are (x, y) or (x, y, z), measured from the current `x` and `z`."""
        points = np.asarray(corners, float)
        depth = self.z + (points[:, 2:] if points.shape[1] == 3 else 0)
        view = np.column_stack([self.x + points[:, 0], _CAMERA_HEIGHT_M - points[:, 1]])
        outline = [np.rint(self.centre + self.focal * view / depth).astype(np.int32)]
        reach = min(1.0, 0.2 + 3.5 / float(np.mean(depth)))  # of the headlights
        colour = [float(c) * (1 if paint.glows else reach) for c in paint.colour]
        cv2.fillPoly(self.rgb, outline, colour)
        cv2.fillPoly(self.glow, outline, colour if paint.glows else (0, 0, 0))
        cv2.fillPoly(self.heat, outline, (paint.heat,))
        cv2.fillPoly(self.labels, outline, (CLASSES.index(paint.label),))

    def mirrored(self, right_half: Sequence[tuple[float, float]], paint: _Paint) -> None:
        self.polygon([*right_half, *((-x, y) for x, y in reversed(right_half))], paint)

    def box(self, x: float, y: float, width: float, height: float, paint: _Paint) -> None:
        left, right = x - width / 2, x + width / 2
        self.polygon([(left, y), (right, y), (right, y + height), (left, y + height)], paint)

    def oval(self, x: float, y: float, across: float, up: float, paint: _Paint) -> None:
        turn = np.linspace(0, 2 * np.pi, 20, endpoint=False)
        self.polygon(np.column_stack([x + across * np.cos(turn), y + up * np.sin(turn)]), paint)

    def ground(self, left: float, right: float, length: float, paint: _Paint) -> None:
        self.polygon([(left, 0, 0), (right, 0, 0), (right, 0, length), (left, 0, length)], paint)


def _person(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    heat, stride = rng.uniform(170, 215), 0.16 * np.sin(5 * time_s + rng.uniform(0, 6))
    coat, trousers = (_Paint(rng.uniform(15, 80, 3).tolist(), heat - d, "person") for d in (0, 15))
    for side in (-1, 1):
        foot, hand = side * (0.12 + stride), side * (0.3 - 0.3 * stride)
        canvas.polygon([(0, 0.9), (side * 0.2, 0.9), (foot + 0.07, 0), (foot - 0.07, 0)], trousers)
        arm = [(side * 0.12, 1.45), (side * 0.26, 1.42), (hand + 0.05, 0.8), (hand - 0.05, 0.8)]
        canvas.polygon(arm, coat)
    canvas.mirrored([(0.06, 1.54), (0.22, 1.44), (0.18, 1.1), (0.21, 0.85)], coat)
    canvas.oval(0, 1.63, 0.1, 0.125, _Paint((110, 85, 70), heat + 30, "person"))


def _car(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    heat = rng.uniform(95, 135)
    body = [(0.58, 1.48), (0.68, 1.42), (0.84, 0.98), (0.92, 0.85), (0.92, 0.35), (0.85, 0.24)]
    for side in (-1, 1):
        canvas.box(side * 0.72, 0, 0.26, 0.4, _Paint((14, 14, 14), heat + 55, "car"))
    canvas.mirrored(body, _Paint(rng.uniform(50, 170, 3).tolist(), heat, "car"))
    canvas.mirrored([(0.58, 1.38), (0.72, 1.02)], _Paint((18, 24, 34), heat - 45, "car"))
    canvas.box(0, 0.26, 1.6, 0.16, _Paint((28, 28, 30), heat + 35, "car"))
    canvas.box(0, 0.52, 0.42, 0.14, _Paint((220, 220, 200), heat - 15, "car"))
    for side in (-1, 1):
        canvas.oval(side * 0.68, 0.78, 0.16, 0.07, _Paint((255, 45, 30), heat + 25, "car", True))


def _cone(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    outline = [(0.03, 0.7), (0.15, 0.05), (0.21, 0.05), (0.21, 0)]
    canvas.mirrored(outline, _Paint((245, 70, 30), 95, "color_cone"))
    canvas.mirrored([(0.065, 0.5), (0.09, 0.36)], _Paint((240, 240, 235), 90, "color_cone"))


def _bollard(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    canvas.box(0, 0, 0.22, 0.8, _Paint((120, 125, 125), 105, "car_stop"))
    canvas.box(0, 0.6, 0.22, 0.08, _Paint((250, 240, 170), 95, "car_stop"))


def _lamp(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    canvas.box(0, 0, 0.12, 5, _Paint((80, 84, 88), 85, "pole"))
    canvas.oval(0, 5.1, 0.3, 0.16, _Paint((255, 225, 160), 190, "pole", glows=True))


def _tree(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    canvas.box(0, 0, 0.3, 3, _Paint((55, 42, 30), 88, "vegetation"))
    for x, y, shade in rng.uniform((-1.1, 3, 0.7), (1.1, 5, 1.2), (9, 3)).tolist():
        canvas.oval(
            x,
            y,
            0.8,
            0.7,
            _Paint((22 * shade, 55 * shade, 28 * shade), 50 + 18 * shade, "vegetation"),
        )


def _building(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    floors, heat = int(rng.integers(2, 6)), rng.uniform(55, 80)
    canvas.box(
        0, 0, 7, 3 * floors, _Paint((rng.uniform(50, 80) * np.ones(3)).tolist(), heat, "building")
    )
    for floor in range(floors):
        for x in (-2.2, 0, 2.2):
            lit = rng.random() < 0.3
            window = _Paint(
                (150, 125, 70) if lit else (20, 26, 38), heat + 8 + 22 * lit, "building", glows=lit
            )
            canvas.box(x, 3 * floor + 1.1, 1.1, 1.2, window)


def _road_marks(canvas: _Canvas, rng: np.random.Generator, time_s: float) -> None:
    canvas.ground(-0.06, 0.06, 2, _Paint((200, 200, 190), 66, "road"))


_Draw = Callable[[_Canvas, np.random.Generator, float], None]

# What stands in one block: how to draw it, how many, and its distance from the centre line.
_FURNITURE: tuple[tuple[_Draw, int, tuple[float, float]], ...] = (
    (_building, 8, (11, 13)),
    (_tree, 5, (6, 7)),
    (_lamp, 4, (4.4, 4.6)),
    (_road_marks, 5, (0, 0)),
    (_bollard, 3, (4.1, 4.2)),
    (_cone, 3, (1.5, 3.5)),
    (_car, 3, (2.4, 3)),
    (_person, 6, (0.8, 5)),
)


def _placed(seed: int, time_s: float) -> list[tuple[float, float, _Draw, int]]:
    """Each thing's z, x, drawing and seed: far to near, after what lies flat on the road."""
    rng, placed = np.random.default_rng(seed), []
    for draw, count, (nearest, farthest) in _FURNITURE:
        for index in range(count):
            x = (-1) ** index * rng.uniform(nearest, farthest)
            along = (index + rng.random()) / count * _BLOCK_M - _SPEED_MPS * time_s
            placed.append((_NEAREST_M + along % _BLOCK_M, x, draw, int(rng.integers(1 << 30))))
    return sorted(placed, key=lambda p: (p[2] is not _road_marks, -p[0]))


def street_layout(seed: int = 0, time_s: float = 0.0) -> list[tuple[str, float, float]]:
    """What stands where in that scene: a name such as `car`, and x and y in the base frame."""
    return [(draw.__name__.lstrip("_"), z, -x) for z, x, draw, _ in _placed(seed, time_s)]


def street_scene(seed: int = 0, time_s: float = 0.0, size: tuple[int, int] = (640, 480)) -> Frame:
    """Street number `seed` after `time_s` of driving, `size` wide and high, with 8-bit thermal."""
    canvas = _Canvas(size)
    canvas.rgb[:], canvas.heat[:], canvas.z = (8, 11, 24), 22, 1.0
    canvas.labels[:] = CLASSES.index("sky")
    canvas.ground(-400, 400, 300, _Paint((95, 105, 90), 60, "sidewalk"))
    canvas.ground(-3.8, 3.8, 300, _Paint((135, 135, 145), 74, "road"))

    for z, x, draw, look in _placed(seed, time_s):
        canvas.x, canvas.z = x, z
        draw(canvas, np.random.default_rng(look), time_s)

    small = cv2.resize(canvas.glow, (160, 120), interpolation=cv2.INTER_AREA)
    halo = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2.5), size)
    noise = np.random.default_rng([seed, round(time_s * 1000)])
    grain = noise.integers(0, 6, canvas.rgb.shape, np.uint8)
    rgb = cv2.add(cv2.add(cv2.GaussianBlur(canvas.rgb, (3, 3), 0.6), halo), grain)
    thermal = cv2.add(cv2.GaussianBlur(canvas.heat, (5, 5), 1.0), grain[..., 0] // 2)
    return Frame(rgb, thermal, canvas.labels)
