"""From messages to pairs, and from a pair to a mask with its status."""

from dataclasses import dataclass, replace
from typing import Any

from ..backends.tensorrt.cuda import GpuError
from ..errors import UserError
from ..pairing import OTHER, Frame, Pair, Sensor
from ..segmentation import Segmentation
from ..segmenter import Segmenter
from ..sensors.geometry import Size, size_of
from ..settings import Settings
from .health import Level, Problem, stream_problems
from .pictures import Camera, Picture
from .selector import Selector


@dataclass(frozen=True, eq=False)
class Views:
    """A pair's trusted pictures, and the RGB camera's geometry."""

    pair: Pair
    rgb: Picture | None
    aux: Picture | None
    size: Size
    frame_id: str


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
        views = self.look(pair)
        return self.segment(views) if views else None

    def look(self, pair: Pair) -> Views | None:
        """The first half of `process`: decoding, and all that later pairs depend on."""
        pictures = self._pictures(pair)
        if len(pictures) < (1 if self.segmenter.card.single_sensor else 2):
            return None
        if not self._rgb_geometry and (last_rgb := self.selector.pairer.tracks["rgb"].newest):
            self._picture("rgb", last_rgb)
        if not self._rgb_geometry:
            return None
        return Views(pair, pictures.get("rgb"), pictures.get("aux"), *self._rgb_geometry)

    def segment(self, views: Views) -> Result | None:
        """The second half of `process`. Images that cannot be fused leave RGB on its own."""
        result, self.refusal = self._attempt(views)
        if result is None:
            result, _ = self._attempt(replace(views, aux=None))
        if result is None:
            return None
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
        seen = {s: self._picture(s, frame) for s, frame in frames.items() if frame}
        if pair.probe:
            self._picture("aux" if pair.rgb else "rgb", pair.probe)
        faulty = [sensor for sensor in OTHER if self.cameras[sensor].fault]
        self.selector.distrusted = faulty[0] if len(faulty) == 1 else None
        if any(picture is None and s not in faulty for s, picture in seen.items()):
            return {}
        showing = {s: picture for s, picture in seen.items() if picture and not picture.blank}
        return {s: picture for s, picture in showing.items() if s not in faulty} or showing

    def _picture(self, sensor: Sensor, frame: Frame) -> Picture | None:
        picture = self.cameras[sensor].look(frame)
        if picture and sensor == "rgb":
            self._rgb_geometry = size_of(picture.pixels), frame.message.header.frame_id
            self._exposure = picture.exposure
        return picture

    def _attempt(self, views: Views) -> tuple[Result | None, str | None]:
        try:
            return self._result(views), None
        except GpuError:
            # The images are not at fault, and the next ones would fare no better.
            raise
        except UserError as error:
            return None, str(error)

    def _result(self, views: Views) -> Result:
        rgb, aux = views.rgb, views.aux
        used = [
            (camera.kind, frame, picture)
            for camera, frame, picture in (
                (self.cameras["rgb"], views.pair.rgb, rgb),
                (self.cameras["aux"], views.pair.aux, aux),
            )
            if frame and picture
        ]
        images = {kind: picture.pixels for kind, _, picture in used}
        stamps_ns = [frame.stamp_ns for _, frame, _ in used]
        alone = Level.ERROR if rgb and rgb.exposure else Level.WARN
        return Result(
            self.segmenter(**images, gain=aux.gain if aux else None, size=views.size),
            stamp_ns=stamps_ns[0],
            frame_id=views.frame_id,
            sensors=tuple(images),
            skew_ns=stamps_ns[1] - stamps_ns[0] if rgb and aux else None,
            arrival_ns=min(frame.arrival_ns for _, frame, _ in used),
            level=Level.OK if rgb and aux else alone,
            aux=aux,
        )
