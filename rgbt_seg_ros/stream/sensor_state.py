"""Whether a sensor can be used: one state, and all of its transitions.

`docs/streams.md` draws them. Nothing else in the package stores that a sensor is unusable.
"""

from collections import deque
from enum import Enum
from typing import Any, Literal

PROBATION_FRAMES = 3

_LONGEST_PROBATION, _FRAMES_TO_FORGIVE = 24, 30
_STAMPS_KEPT = 90

Ignored = Literal["repeat", "stamp", "broken", "publisher"]


class SensorState(Enum):
    WAITING = "waiting"
    LIVE = "live"
    SILENT = "silent"
    LATE = "late"
    OTHER_CLOCK = "other_clock"
    UNPAIRED = "unpaired"
    RECOVERING = "recovering"
    BLANK = "blank"
    UNDECODABLE = "undecodable"
    UNREGISTERED = "unregistered"
    FROZEN = "frozen"
    SPARSE = "sparse"
    OUT_OF_RANGE = "out_of_range"
    WRONG_STREAM = "wrong_stream"
    UNCALIBRATED = "uncalibrated"
    UNCONFIRMED = "unconfirmed"
    MISALIGNED = "misaligned"

    @property
    def is_out_of_step(self) -> bool:
        """Its frames do not come, or not at the right time."""
        return self.name in ("SILENT", "LATE", "OTHER_CLOCK", "UNPAIRED", "RECOVERING")

    @property
    def is_distrusted(self) -> bool:
        """Its frames come in time, but their pictures are of no use."""
        return not (self.is_out_of_step or self.name in ("WAITING", "LIVE"))


PictureFault = tuple[SensorState, str]
"""With why, in words."""


class SensorMonitor:
    """One sensor's state, and the counts behind it. Only these methods change either."""

    def __init__(self) -> None:
        self.state = SensorState.WAITING
        self.misfit: PictureFault | None = None
        """Why its pictures, which are good in themselves, do not belong on the RGB image. They
        are still paired, since only pairs can show that they do."""
        self.good_frames = 0
        """In a row: in time while it is out of step, or with a picture while it is distrusted."""
        self.messages = self.frames = self.skipped = 0
        self.arrival_ns: int | None = None
        """Of the last message, whether or not that was a new frame."""
        self.ignored: Ignored | None = None
        """Why the last message was no new frame."""
        self.data: Any = None
        """The last message's bytes."""
        self.stamps_ns: deque[int] = deque(maxlen=_STAMPS_KEPT)
        self.picture_fault: PictureFault | None = None
        """What was wrong with the last bad picture, until the sensor is live with a good one."""
        self.decode_error = ""
        self._probation, self._losses, self._broken_in_a_row = PROBATION_FRAMES, 0, 0

    @property
    def reported_state(self) -> SensorState:
        return self.misfit[0] if self.misfit and self.state is SensorState.LIVE else self.state

    @property
    def can_serve_alone(self) -> bool:
        """A mask in the wrong place is worse than none. One that is merely unconfirmed is not."""
        return not self.misfit or self.misfit[0] is SensorState.UNCONFIRMED

    def compared(self, misfit: PictureFault | None) -> None:
        self.misfit = misfit

    def received(self, arrival_ns: int, ignored: Ignored | None = None) -> None:
        self.messages += 1
        self.frames += not ignored
        self.arrival_ns, self.ignored = arrival_ns, ignored

    def frame_in_time(self, after_gap: bool) -> None:
        if self.state.is_distrusted:
            return
        self.good_frames = 1 if after_gap else self.good_frames + 1
        if self.state is SensorState.WAITING or self.good_frames >= self._probation:
            self.state = SensorState.LIVE
        elif self.state is SensorState.SILENT or (
            self.state.is_out_of_step and self.good_frames > 1
        ):
            self.state = SensorState.RECOVERING
        if self.good_frames >= self._probation + _FRAMES_TO_FORGIVE:
            self._probation, self._losses = PROBATION_FRAMES, 0

    def fell_out_of_step(self, state: SensorState) -> None:
        if not self.state.is_out_of_step:
            # A stream that keeps failing has to behave for longer each time.
            self._probation = min(PROBATION_FRAMES << self._losses, _LONGEST_PROBATION)
            self._losses = min(self._losses + 1, 8)
        self.state, self.good_frames = state, 0

    def good_picture(self) -> None:
        self._broken_in_a_row = 0
        if self.state.is_distrusted:
            self.good_frames += 1
            if self.good_frames >= PROBATION_FRAMES:
                self.state = SensorState.LIVE
        if not self.state.is_distrusted:
            self.picture_fault = None

    def bad_picture(self, state: SensorState, why: str) -> None:
        """One is enough, unless it cannot be decoded: that may be a single damaged message."""
        self._broken_in_a_row = self._broken_in_a_row + 1 if state is SensorState.UNDECODABLE else 0
        if state is SensorState.UNDECODABLE:
            self.skip(why)
        if not 0 < self._broken_in_a_row < PROBATION_FRAMES:
            self.picture_fault = state, why
            self.state = self.state if self.state.is_out_of_step else state
        if self.state.is_distrusted:
            self.good_frames = 0

    def skip(self, why: str) -> None:
        self.skipped, self.decode_error = self.skipped + 1, why
