"""What `doctor` concludes from what it heard. Needs no ROS."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..backends.tensorrt import gpu_present
from ..backends.tensorrt.cuda import Cuda, GpuError
from ..backends.tensorrt.library import load_library
from ..errors import UserError
from ..models.card import Modality
from ..pairing import MS, OTHER, SECOND, Sensor
from ..sensors.geometry import Size, size_of, size_text
from ..sensors.inputs import check_same_view
from ..sensors.messages import stored_pixels
from ..sensors.rig_files import load_rig
from ..settings import Settings
from ..stream import Selector, stamp_ns_of
from ..stream.health import Level, Problem, cause_of_loss, different_frames
from ..stream.liveness import PROBATION_FRAMES
from ..stream.pictures import Camera
from .environment import large_image_advice

_DEFAULT_SEGMENT_BYTES = 512 << 10
_LOST_SHARE = 0.05
_NOTABLE_OFFSET_NS = 50 * MS


@dataclass
class Heard:
    """One camera's topic."""

    topic: str = ""
    has_publisher: bool = False
    stamps_ns: list[int] = field(default_factory=list)
    arrivals_ns: list[int] = field(default_factory=list)
    latest: deque[Any] = field(default_factory=lambda: deque(maxlen=PROBATION_FRAMES))


class Examination:
    """Hears messages as the node would, and decodes only the last few."""

    def __init__(self, settings: Settings, modality: Modality) -> None:
        self.heard = {sensor: Heard() for sensor in OTHER}
        self.cameras: dict[Sensor, Camera] = {
            "rgb": Camera("rgb", settings.rgb_bit_depth),
            "aux": Camera(modality, settings.rgb_bit_depth),
        }
        self._settings, self._modality, self._selector = settings, modality, Selector(settings)

    def add(self, sensor: Sensor, message: Any, arrival_ns: int) -> None:
        self.heard[sensor].stamps_ns.append(stamp_ns_of(message))
        self.heard[sensor].arrivals_ns.append(arrival_ns)
        self.heard[sensor].latest.append(message)
        self._selector.add(sensor, message, arrival_ns)

    def summary(self, sensor: Sensor) -> str:
        heard = self.heard[sensor]
        line = f"{self.cameras[sensor].name}: {heard.topic}"
        if not heard.latest:
            return f"{line}, silent"
        if span_ns := heard.arrivals_ns[-1] - heard.arrivals_ns[0]:
            line += f", {(len(heard.arrivals_ns) - 1) * SECOND / span_ns:.1f} Hz"
        last = heard.latest[-1]
        if hasattr(last, "format"):
            return f"{line}, {last.format}"
        return f"{line}, {size_text((last.width, last.height))} {last.encoding}"

    def problems(self, image_topics: list[str], now_ns: int) -> Iterator[Problem]:
        sizes: dict[Sensor, Size] = {}
        for sensor, heard in self.heard.items():
            if heard.latest:
                yield from self._picture_problems(sensor, sizes, now_ns)
                yield from _lost_frames(heard)
            else:
                yield self._silence(sensor, image_topics)
        if len(sizes) == 2:
            yield from self._rig_problems(sizes["rgb"], sizes["aux"])
            yield from self._small_offset()

    def _silence(self, sensor: Sensor, image_topics: list[str]) -> Problem:
        heard, kind = self.heard[sensor], self.cameras[sensor].kind
        if heard.has_publisher:
            text = (
                f"{heard.topic} has a publisher, but no frame arrived. If the camera is streaming, "
                f"its frames may be too large. {large_image_advice()}"
            )
        elif image_topics:
            text = (
                f"Nothing publishes images on {heard.topic}. Launch with {kind}_topic:= one of the "
                f"image topics that exist: {', '.join(image_topics)}."
            )
        else:
            text = (
                f"Nothing publishes {heard.topic}, and there is no image topic at all. Start the "
                "camera's driver, with the same ROS_DOMAIN_ID as this shell."
            )
        return Problem(Level.ERROR, text)

    def _picture_problems(
        self, sensor: Sensor, sizes: dict[Sensor, Size], now_ns: int
    ) -> Iterator[Problem]:
        camera, heard = self.cameras[sensor], self.heard[sensor]
        pictures = [camera.examine(m, stamp_ns_of(m), now_ns) for m in heard.latest]
        if (picture := pictures[-1]) is None:
            yield Problem(Level.ERROR, f"{heard.topic} cannot be decoded. {camera.error}")
            return
        sizes[sensor] = size_of(picture.pixels)
        if sensor == "rgb" and (advice := _bit_depth_advice(heard, self._settings)):
            yield Problem(Level.ERROR, advice)
        elif cause := cause_of_loss(self._selector, sensor, camera, self._settings, now_ns):
            fix = "" if ":" in cause else ": check its lens, shutter, cable and driver"
            yield Problem(Level.ERROR, f"The {camera.name} stream {cause}{fix}.")

    def _rig_problems(self, rgb_size: Size, aux_size: Size) -> Iterator[Problem]:
        try:
            if self._settings.rig:
                rig = load_rig(Path(self._settings.rig).expanduser())
                rig.check_sizes(rgb_size, aux_size, self._modality)
            elif not self._settings.aligned:
                check_same_view(rgb_size, aux_size, self._modality)
        except UserError as error:
            yield Problem(Level.ERROR, str(error))
            return
        if warning := different_frames(self._selector, self._settings):
            yield Problem(Level.WARN, warning)

    def _small_offset(self) -> Iterator[Problem]:
        """Within `max_age`, a slow camera and a wrong clock look the same."""
        liveness = self._selector.liveness
        offset_ns = liveness.offset_ns() or 0
        lost = any(pulse.loss for pulse in liveness.pulses.values())
        if abs(offset_ns) > _NOTABLE_OFFSET_NS and not lost:
            yield Problem(
                Level.OK,
                f"As they arrive, {self._modality} stamps are {abs(offset_ns) / MS:.0f} ms "
                f"{'behind' if offset_ns > 0 else 'ahead of'} RGB's. As latency that is harmless. "
                "If it is a clock offset, set time_offset to "
                f"{self._settings.time_offset + offset_ns / SECOND:.3f}.",
            )


def gpu_problems(backend: str) -> Iterator[Problem]:
    """`backend` is the running node's, or else the one that the settings ask for."""
    if not gpu_present():
        if backend == "tensorrt":
            text = "The settings ask for TensorRT, but no NVIDIA GPU is visible: check nvidia-smi."
            yield Problem(Level.ERROR, text)
        return
    try:
        Cuda()
        load_library()
    except GpuError as error:
        yield Problem(Level.WARN, f"There is an NVIDIA GPU, but it cannot be used. {error}")
        return
    if backend not in ("auto", "tensorrt"):
        text = f"There is an NVIDIA GPU, but {backend} runs on the CPU. Set backend:=tensorrt."
        yield Problem(Level.WARN, text)


def _lost_frames(heard: Heard) -> Iterator[Problem]:
    """Frames that never came leave gaps of whole periods in the stamps."""
    gaps_ns = np.diff(heard.stamps_ns)
    gaps_ns = gaps_ns[gaps_ns > 0]
    if gaps_ns.size < 2:
        return
    period_ns = np.median(gaps_ns[gaps_ns < 1.5 * np.percentile(gaps_ns, 10)])
    sent = np.maximum(np.round(gaps_ns / period_ns), 1).sum()
    lost = 1 - gaps_ns.size / sent
    if lost > _LOST_SHARE and sent - gaps_ns.size > 1:
        text = f"At least {lost:.0%} of the frames on {heard.topic} are lost."
        if len(heard.latest[-1].data) > _DEFAULT_SEGMENT_BYTES // 2:
            text += f" They are large. {large_image_advice()}"
        else:
            text += " Check the driver's log, the link's bandwidth and the machine's load."
        yield Problem(Level.WARN, text)


def _bit_depth_advice(heard: Heard, settings: Settings) -> str | None:
    pixels, _ = stored_pixels(heard.latest[-1], "rgb8")
    used = int(pixels.max()).bit_length() if pixels.dtype == np.uint16 else 0
    likely = max(8, used + used % 2)
    if not used or likely >= settings.rgb_bit_depth:
        return None
    return (
        f"{heard.topic} fills {used} bits but is read as {settings.rgb_bit_depth}-bit, so it looks "
        f"dark. Set rgb_bit_depth to the camera's bit depth, probably {likely}."
    )
