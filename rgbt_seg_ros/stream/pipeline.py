"""From messages to pairs, and from a pair to a mask with its status."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UserError
from ..pairing import OTHER, Frame, Pair, Sensor
from ..segmentation import Segmentation
from ..segmenter import Segmenter
from ..sensors.geometry import Size, size_of
from .health import Level, Problem, stream_problems
from .pictures import Camera, Picture
from .selector import Selector
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Result:
    segmentation: Segmentation
    stamp_ns: int
    frame_id: str
    """The RGB camera's, even when it is dead."""
    sensors: tuple[str, ...]
    """Those that made the mask, of rgb, thermal and depth."""
    skew_ns: int | None
    """The second sensor's stamp less RGB's, or None for one sensor."""
    arrival_ns: int
    """Of the frame that came first."""
    level: Level
    aux: Picture | None

    @property
    def fused(self) -> bool:
        return len(self.sensors) == 2

    def status(self, now_ns: int) -> dict[str, str]:
        """The values of `segmentation/status`."""
        return {
            "sensors": "+".join(self.sensors),
            "skew_ms": "" if self.skew_ns is None else f"{self.skew_ns / 1e6:.2f}",
            "age_ms": f"{(now_ns - self.arrival_ns) / 1e6:.2f}",
        }


def open_segmenter(settings: Settings) -> Segmenter:
    return Segmenter(
        settings.model,
        settings.backend,
        precision=settings.precision,
        threads=settings.threads or None,
        rig=settings.rig or None,
        roi=settings.roi or None,
        aligned=settings.aligned,
    )


class Pipeline:
    """`add` is quick and `process` is slow, so each may have its own thread.

    `selector.poll` and `selector.finish` give the pairs that no message brings.
    """

    def __init__(self, settings: Settings, segmenter: Segmenter) -> None:
        self.settings, self.segmenter = settings, segmenter
        self.selector = Selector(settings)
        self.cameras: dict[Sensor, Camera] = {
            "rgb": Camera("rgb", settings.rgb_bit_depth),
            "aux": Camera(segmenter.card.modality, settings.rgb_bit_depth),
        }
        self.fused = self.single_sensor = 0
        self.refusal: str | None = None
        """Why the last pair could not be used as it was, such as a missing rig file."""
        self._rgb_geometry: tuple[Size, str] | None = None
        self._exposure: str | None = None

    @property
    def skipped(self) -> int:
        return sum(camera.skipped for camera in self.cameras.values())

    def add(self, sensor: Sensor, message: Any, arrival_ns: int) -> list[Pair]:
        """Take one Image or CompressedImage, and give the pairs that are now ready."""
        if self.cameras[sensor].accepts(message, arrival_ns):
            return self.selector.add(sensor, message, arrival_ns)
        self.selector.reject(sensor, arrival_ns)
        return []

    def process(self, pair: Pair) -> Result | None:
        """The pair's mask, or None if it can give none that deserves trust."""
        pictures = self._pictures(pair)
        try:
            result = self._segment(pair, pictures) if pictures else None
        except UserError as error:
            self.refusal = str(error)
            return None
        if result:
            self.fused += result.fused
            self.single_sensor += not result.fused
        return result

    def problems(self, now_ns: int) -> list[Problem]:
        """What is wrong now, worst first."""
        found = stream_problems(
            self.selector, self.cameras, self.settings, self.segmenter.card, self._exposure, now_ns
        )
        if self.refusal:
            found.append(Problem(Level.ERROR, self.refusal))
        if self.segmenter.backend.warning:
            found.append(Problem(Level.WARN, self.segmenter.backend.warning))
        return sorted(found, key=lambda problem: -problem.level)

    def _pictures(self, pair: Pair) -> dict[Sensor, Picture]:
        """The pictures to use. None at all if a message is broken and its sensor is well."""
        frames: dict[Sensor, Frame | None] = {"rgb": pair.rgb, "aux": pair.aux}
        seen = {s: self._look(s, frame) for s, frame in frames.items() if frame}
        if pair.probe:
            self._look("aux" if pair.rgb else "rgb", pair.probe)
        faulty = [sensor for sensor in OTHER if self.cameras[sensor].fault]
        self.selector.distrusted = faulty[0] if len(faulty) == 1 else None
        if any(picture is None and s not in faulty for s, picture in seen.items()):
            return {}
        showing = {s: picture for s, picture in seen.items() if picture and not picture.blank}
        return {s: picture for s, picture in showing.items() if s not in faulty} or showing

    def _look(self, sensor: Sensor, frame: Frame) -> Picture | None:
        picture = self.cameras[sensor].look(frame)
        if picture and sensor == "rgb":
            self._rgb_geometry = size_of(picture.pixels), frame.message.header.frame_id
            self._exposure = picture.exposure
        return picture

    def _segment(self, pair: Pair, pictures: dict[Sensor, Picture]) -> Result | None:
        rgb, aux = pictures.get("rgb"), pictures.get("aux")
        if not (rgb and aux) and not self.segmenter.card.single_sensor:
            return None
        if not self._rgb_geometry and (last_rgb := self.selector.pairer.tracks["rgb"].newest):
            self._look("rgb", last_rgb)
        if not self._rgb_geometry:
            return None
        size, frame_id = self._rgb_geometry
        try:
            segmentation = self._run(rgb, aux, size)
            self.refusal = None if aux or not pair.aux else self.refusal
        except UserError as error:
            if not (rgb and aux and self.segmenter.card.single_sensor):
                raise
            self.refusal, aux = str(error), None
            segmentation = self._run(rgb, None, size)

        used = [frame for frame, picture in ((pair.rgb, rgb), (pair.aux, aux)) if frame and picture]
        blind = rgb and not aux and rgb.exposure
        return Result(
            segmentation,
            used[0].stamp_ns,
            frame_id,
            tuple(c.kind for c, p in zip(self.cameras.values(), (rgb, aux), strict=True) if p),
            used[1].stamp_ns - used[0].stamp_ns if len(used) == 2 else None,
            min(frame.arrival_ns for frame in used),
            Level.OK if rgb and aux else Level.ERROR if blind else Level.WARN,
            aux,
        )

    def _run(self, rgb: Picture | None, aux: Picture | None, size: Size) -> Segmentation:
        images: dict[str, np.ndarray] = {
            camera.kind: picture.pixels
            for camera, picture in zip(self.cameras.values(), (rgb, aux), strict=True)
            if picture
        }
        return self.segmenter(**images, gain=aux.gain if aux else None, size=size)
