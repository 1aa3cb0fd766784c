"""A topic of video packets as a topic of images, through PyAV."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, NoReturn

import numpy as np

from ..core.errors import UnusableFrame, shortened
from ..core.units import SECOND
from ..sensors.compressed import video_codec
from ..sensors.geometry import MAX_SIDE
from .channel import FFMPEG_PACKET, THEORA_PACKET
from .damage import Damaged
from .record import Record, Translated, stored_image

_MOST_PACKETS_A_PICTURE = 300
"""After this many with no picture, the stream is reported as unreadable so far."""
_THEORA_HEADERS = (b"\x80", b"\x81", b"\x82")

Packets = Callable[[int], Iterable[Record]]
"""A topic's records from the start of the bag to a time."""


def has_pyav() -> bool:
    return find_spec("av") is not None


def needs_pyav(topic: str) -> UnusableFrame:
    return UnusableFrame(
        f"{topic} is video, and reading it needs PyAV: run `pip install av` (the `video` extra)."
    )


def video_images(packets: Packets, start_ns: int, stop_ns: int) -> Iterator[Record]:
    """One record for each picture in the window, which may start between keyframes."""
    if not has_pyav():
        for record in (each for each in packets(stop_ns) if each.log_time_ns >= start_ns):
            yield _failed([record], needs_pyav(record.topic))
        return
    keyframes = _Decoder(keyframes_until_ns=start_ns)
    for _ in keyframes.images(packets(start_ns)):
        pass
    images = _Decoder(keyframes.last_keyframe_ns).images(packets(stop_ns))
    yield from (image for image in images if image.log_time_ns >= start_ns)


@dataclass(frozen=True)
class _Packet:
    stamp_ns: int
    frame_id: str
    log_time_ns: int
    codec: str
    data: bytes
    encodings: tuple[str, ...] = ()
    """Where ffmpeg_image_transport names them: what it encoded, and what the camera sent."""

    @classmethod
    def of(cls, record: Record) -> "_Packet":
        message, kind = record.message(), record.channel.msgtype
        header = getattr(message, "header", message)
        stamp = header.stamp if header is not message else message.timestamp
        words = message.encoding if kind == FFMPEG_PACKET else getattr(message, "format", "")
        name, *details = words.split(";")
        codec = "theora" if kind == THEORA_PACKET else video_codec(name)
        if codec is None:
            raise UnusableFrame(
                f"{record.topic} is '{shortened(name)}' video. "
                "Only H.264, H.265, AV1, VP9 and Theora are read."
            )
        origin = stamp.sec * SECOND + stamp.nanosec, header.frame_id, record.log_time_ns
        return cls(*origin, codec, bytes(message.data), tuple(details[1:]))


class _Decoder:
    """A picture may come out later than its packet went in, and some packets give none."""

    def __init__(self, keyframes_until_ns: int) -> None:
        self.last_keyframe_ns = 0
        self._keyframes_until_ns = keyframes_until_ns
        self._context: Any = None
        self._theora_headers: dict[bytes, bytes] = {}
        self._packets: dict[int, _Packet] = {}
        """Those whose pictures may yet come, by their place in the stream."""
        self._waiting: deque[tuple[int, Record]] = deque()
        """Those that no result stands for yet."""
        self._latest: Record | None = None
        self._damaged_at: int | None = None
        """Pictures build on those before them, so one bad packet spoils all up to a keyframe."""

    def images(self, records: Iterable[Record]) -> Iterator[Record]:
        for number, record in enumerate(records):
            self._waiting.append((number, record))
            self._packets.pop(number - _MOST_PACKETS_A_PICTURE, None)
            try:
                frames = self._decode(number, record)
            except UnusableFrame as error:
                # A recording starts between keyframes, and nothing before the first can be read.
                if self.last_keyframe_ns or not isinstance(error, Damaged):
                    yield _failed(self._take(number), error)
                frames = []
            yield from self._results(frames)
            if len(self._waiting) >= _MOST_PACKETS_A_PICTURE:
                yield from self._give_up()
        yield from self._results(self._flush())
        yield from self._give_up()

    def _decode(self, number: int, record: Record) -> list[Any]:
        import av

        packet = self._packets[number] = _Packet.of(record)
        if packet.codec == "theora" and packet.data[:1] in _THEORA_HEADERS:
            self._theora_headers[packet.data[:1]], self._context = packet.data, None
            return []
        if not packet.data:  # It would end the stream.
            return []
        try:
            self._context = self._context or self._open(packet.codec)
            skips = record.log_time_ns < self._keyframes_until_ns
            self._context.skip_frame = "NONKEY" if skips else "DEFAULT"
            coded = av.Packet(packet.data)
            coded.pts = number
            return self._context.decode(coded)
        except av.FFmpegError as error:
            self._damaged_at = number if self._damaged_at is None else self._damaged_at
            text = f"A {packet.codec} packet on {record.topic} is damaged ({error.strerror})."
            raise Damaged(text) from error

    def _open(self, codec: str) -> Any:
        import av

        # FFmpeg's own AV1 decoder runs only on a GPU.
        context: Any = av.CodecContext.create("libdav1d" if codec == "av1" else codec, "r")
        context.options = {"max_pixels": str(MAX_SIDE**2)}
        if codec == "theora":
            headers = (self._theora_headers.get(kind, b"") for kind in _THEORA_HEADERS)
            context.extradata = b"".join(len(h).to_bytes(2, "big") + h for h in headers)
        return context

    def _flush(self) -> list[Any]:
        import av

        try:
            return self._context.decode(None) if self._context else []
        except av.FFmpegError:
            return []

    def _results(self, frames: list[Any]) -> Iterator[Record]:
        for frame in frames:
            if packet := self._packets.pop(frame.pts, None):
                if frame.key_frame:
                    self.last_keyframe_ns = max(packet.log_time_ns, 1)
                is_spoilt = self._is_spoilt(frame)
                sources = self._take(frame.pts)
                assert self._latest
                image = partial(_image, frame, packet, self._latest.topic, is_spoilt)
                yield _standing_for(sources, self._latest, image)

    def _is_spoilt(self, frame: Any) -> bool:
        if self._damaged_at is not None and frame.pts > self._damaged_at:
            # Some streams refresh themselves strip by strip, and have no keyframes.
            is_old = frame.pts - self._damaged_at > _MOST_PACKETS_A_PICTURE
            self._damaged_at = None if frame.key_frame or is_old else self._damaged_at
        if frame.is_corrupt and self._damaged_at is None:
            self._damaged_at = frame.pts
        return self._damaged_at is not None and frame.pts >= self._damaged_at

    def _take(self, last_number: int) -> list[Record]:
        taken = []
        while self._waiting and self._waiting[0][0] <= last_number:
            self._latest = self._waiting.popleft()[1]
            taken.append(self._latest)
        return taken

    def _give_up(self) -> Iterator[Record]:
        for record in self._take(self._waiting[-1][0]) if self._waiting else ():
            cause = "it is damaged, or no keyframe with the stream's headers comes before it"
            yield _failed([record], Damaged(f"A packet on {record.topic} gives no image: {cause}."))


def _image(frame: Any, packet: _Packet, topic: str, is_spoilt: bool) -> Any:
    encoded, original = (*packet.encodings, "", "")[:2]
    bits = frame.format.components[0].bits
    if is_spoilt:
        raise Damaged(f"An image on {topic} builds on a packet that is damaged or lost.")
    if original in ("mono16", "16UC1") and bits == 8:
        raise UnusableFrame(
            f"Video has cut the {original} images on {topic} to 8 bits. Record the raw topic."
        )
    if encoded.startswith("bayer") and bits == 8:  # The mosaic itself lies in the luma plane.
        luma = np.frombuffer(frame.planes[0], np.uint8).reshape(-1, frame.planes[0].line_size)
        mosaic = luma[: frame.height, : frame.width]
        return stored_image(mosaic, packet.stamp_ns, packet.frame_id, encoded)
    if len(frame.format.components) == 1:
        pixels = frame.to_ndarray(format="gray" if bits == 8 else "gray16le")
    elif packet.codec == "theora":  # Its ROS publisher fills the whole range, against the standard.
        pixels = frame.to_ndarray(format="rgb24", src_color_range="JPEG", dst_color_range="JPEG")
    else:
        pixels = frame.to_ndarray(format="rgb24")
    return stored_image(pixels, packet.stamp_ns, packet.frame_id)


def _standing_for(sources: list[Record], last: Record, image: Callable[[], Any]) -> Record:
    return Translated(last.channel, last.log_time_ns, last.stored, tuple(sources), image)


def _failed(sources: list[Record], error: UnusableFrame) -> Record:
    def refuse() -> NoReturn:
        raise error

    return _standing_for(sources, sources[-1], refuse)
