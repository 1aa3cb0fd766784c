"""What `doctor` concludes from what it heard. Needs no ROS."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...backends.tensorrt import gpu_present
from ...backends.tensorrt.cuda import Cuda, GpuError
from ...backends.tensorrt.library import load_library
from ...core.errors import UnusableFrame
from ...core.faults import Code, Fault, Level
from ...core.modalities import Modality, display_name
from ...core.units import MS, SECOND
from ...rigs.rig import check_registrable
from ...rigs.rig_files import load_rig
from ...sensors.geometry import size_text
from ...sensors.messages import stored_pixels
from ...stream.camera_pair import CameraPair
from ...stream.pairing import OTHER, Sensor
from ...stream.sensor_state import PROBATION_FRAMES
from ...stream.settings import Settings
from ...stream.snapshot import Snapshot
from ..transport import transport_fault

_LOST_SHARE = 0.05
_NOTABLE_OFFSET_NS = 50 * MS


@dataclass
class Heard:
    """One camera's topic."""

    topic: str = ""
    has_publisher: bool = False
    arrivals_ns: list[int] = field(default_factory=list)
    latest: deque[Any] = field(default_factory=lambda: deque(maxlen=PROBATION_FRAMES))


class Examination:
    """Hears messages as the node would, and decodes only the last few."""

    def __init__(self, settings: Settings, modality: Modality) -> None:
        self.heard = {sensor: Heard() for sensor in OTHER}
        rig = load_rig(Path(settings.rig).expanduser()) if settings.rig else None
        check = partial(check_registrable, modality=modality, rig=rig, aligned=settings.aligned)
        self._cameras = CameraPair(settings, modality, check)
        self._settings, self.kinds = settings, self._cameras.kinds

    def add(self, sensor: Sensor, message: Any, arrival_ns: int) -> None:
        self.heard[sensor].arrivals_ns.append(arrival_ns)
        self.heard[sensor].latest.append(message)
        self._cameras.add(sensor, message, arrival_ns)

    def summary(self, sensor: Sensor) -> str:
        heard = self.heard[sensor]
        line = f"{display_name(self.kinds[sensor])}: {heard.topic}"
        if not heard.latest:
            return f"{line}, silent"
        if span_ns := heard.arrivals_ns[-1] - heard.arrivals_ns[0]:
            line += f", {(len(heard.arrivals_ns) - 1) * SECOND / span_ns:.1f} Hz"
        last = heard.latest[-1]
        if hasattr(last, "format"):
            return f"{line}, {last.format}"
        return f"{line}, {size_text((last.width, last.height))} {last.encoding}"

    def faults(self, image_topics: list[str], now_ns: int) -> Iterator[Fault]:
        for sensor, heard in self.heard.items():
            self._cameras.examine(sensor, heard.latest, now_ns)
        seen = self._cameras.snapshot(now_ns)
        for sensor, heard in self.heard.items():
            if heard.latest:
                yield from self._stream_faults(sensor, seen)
            elif not heard.has_publisher:
                yield self._no_publisher(sensor, image_topics)
            lost = transport_fault(seen.sensors[sensor], heard.topic, _LOST_SHARE, True)
            if lost and heard.has_publisher:
                yield lost
        if not any(fault.camera for fault in seen.faults):
            yield from (fault for fault in seen.faults if fault.kind is Code.DIFFERENT_FRAMES)
            yield from self._small_offset(seen.offset_ns or 0)

    def _no_publisher(self, sensor: Sensor, image_topics: list[str]) -> Fault:
        topic, kind = self.heard[sensor].topic, self.kinds[sensor]
        if image_topics:
            text = (
                f"Nothing publishes images on {topic}. Launch with {kind}_topic:= one of the "
                f"image topics that exist: {', '.join(image_topics)}."
            )
        else:
            text = (
                f"Nothing publishes {topic}, and there is no image topic at all. Start the "
                "camera's driver, with the same ROS_DOMAIN_ID as this shell."
            )
        return Fault(Code.NO_PUBLISHER, Level.ERROR, text, kind)

    def _stream_faults(self, sensor: Sensor, seen: Snapshot) -> Iterator[Fault]:
        if sensor == "rgb" and (advice := _bit_depth_advice(self.heard[sensor], self._settings)):
            yield Fault(Code.BIT_DEPTH, Level.ERROR, advice, "rgb")
            return
        for fault in (fault for fault in seen.faults if fault.camera == self.kinds[sensor]):
            physical = fault.kind in (Code.STOPPED, Code.BLANK, Code.RECOVERING)
            fix = " Check its lens, shutter, cable and driver." if physical else ""
            yield replace(fault, level=Level.ERROR, text=fault.text + fix)

    def _small_offset(self, offset_ns: int) -> Iterator[Fault]:
        """Within `max_age`, a slow camera and a wrong clock look the same."""
        if abs(offset_ns) > _NOTABLE_OFFSET_NS:
            yield Fault(
                Code.CLOCK_OFFSET,
                Level.OK,
                f"As they arrive, {self.kinds['aux']} stamps are {abs(offset_ns) / MS:.0f} ms "
                f"{'behind' if offset_ns > 0 else 'ahead of'} RGB's. As latency that is harmless. "
                "If it is a clock offset, set time_offset to "
                f"{self._settings.time_offset + offset_ns / SECOND:.3f}.",
            )


def gpu_faults(backend: str) -> Iterator[Fault]:
    """`backend` is the running node's, or else the one that the settings ask for."""
    if not gpu_present():
        if backend == "tensorrt":
            text = "The settings ask for TensorRT, but no NVIDIA GPU is visible: check nvidia-smi."
            yield Fault(Code.BACKEND_FAILED, Level.ERROR, text)
        return
    try:
        Cuda()
        load_library()
    except GpuError as error:
        yield Fault(
            Code.SLOW_BACKEND, Level.WARN, f"There is an NVIDIA GPU, but it cannot be used. {error}"
        )
        return
    if backend not in ("auto", "tensorrt"):
        text = f"There is an NVIDIA GPU, but {backend} runs on the CPU. Set backend:=tensorrt."
        yield Fault(Code.SLOW_BACKEND, Level.WARN, text)


def _bit_depth_advice(heard: Heard, settings: Settings) -> str | None:
    try:
        pixels, _ = stored_pixels(heard.latest[-1], "rgb8")
    except UnusableFrame:
        return None
    used = int(pixels.max()).bit_length() if pixels.dtype == np.uint16 else 0
    likely = max(8, used + used % 2)
    if not used or likely >= settings.rgb_bit_depth:
        return None
    return (
        f"{heard.topic} fills {used} bits but is read as {settings.rgb_bit_depth}-bit, so it looks "
        f"dark. Set rgb_bit_depth to the camera's bit depth, probably {likely}."
    )
