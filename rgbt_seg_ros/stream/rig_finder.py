"""Gathers frames from the running cameras, and calibrates from them."""

import logging
from collections import deque
from concurrent.futures import Future
from threading import Thread

import numpy as np

from ..core.units import MS, SECOND
from ..rigs.alignment import have_detail
from ..rigs.calibration.estimate import Calibration, UnsureError, estimate
from ..rigs.calibration.greys import Greys, grey_pair
from ..sensors.geometry import ArrayPair, size_of
from .comparison import Comparison

log = logging.getLogger(__name__)

_FIRST_TRY_FRAMES, _MOST_FRAMES, _NEW_FRAMES_FOR_A_TRY = 16, 32, 8
_NEW_SCENE_GAP_NS, _SAME_SCENE_GAP_NS = 180 * MS, 700 * MS
_SAME_SCENE_LIKENESS = 0.6
_FIRST_REST_NS, _LONGEST_REST_NS = SECOND, 120 * SECOND


class RigFinder:
    """`in_background` keeps a try off the caller's thread. Without it, every run is the same."""

    def __init__(self, in_background: bool) -> None:
        self._in_background = in_background
        self._frames: deque[ArrayPair] = deque(maxlen=_MOST_FRAMES)
        self._last: tuple[int, np.ndarray] | None = None
        self._job: Future[Calibration | None] | None = None
        self._job_is_stale = False
        self._wanted, self._next_try_ns, self._rest_ns = _FIRST_TRY_FRAMES, 0, _FIRST_REST_NS

    def forget(self) -> None:
        """What was gathered may no longer be true of the cameras."""
        self._frames.clear()
        self._last, self._wanted, self._job_is_stale = None, _FIRST_TRY_FRAMES, True

    def succeeded(self) -> None:
        self.forget()
        self._next_try_ns, self._rest_ns = 0, _FIRST_REST_NS

    def add(self, pair: Comparison, time_ns: int) -> Calibration | None:
        """Gives a calibration once it is sure of one."""
        if self._is_worth_keeping(pair, time_ns):
            self._frames.append(grey_pair(pair.rgb.pixels, pair.aux.pixels, pair.modality))
            self._last, self._wanted = (time_ns, pair.rgb_edges.field), self._wanted - 1
        if not self._job and self._wanted <= 0 and time_ns >= self._next_try_ns:
            sizes = size_of(pair.rgb.pixels), size_of(pair.aux.pixels)
            rgb, aux = map(list, zip(*self._frames, strict=True))
            self._start(Greys(*sizes, rgb, aux))
        if not (self._job and self._job.done()):
            return None
        job, self._job = self._job, None
        # Cameras that will never match must not cost a core for ever.
        self._next_try_ns = time_ns + self._rest_ns
        self._rest_ns = min(2 * self._rest_ns, _LONGEST_REST_NS)
        return None if self._job_is_stale else job.result()

    def _is_worth_keeping(self, pair: Comparison, time_ns: int) -> bool:
        if self._last:
            waited_ns = time_ns - self._last[0]
            if waited_ns < _NEW_SCENE_GAP_NS:
                return False
            before, now = self._last[1], pair.rgb_edges.field
            is_same_scene = np.vdot(before, now) > _SAME_SCENE_LIKENESS * np.vdot(now, now)
            if is_same_scene and waited_ns < _SAME_SCENE_GAP_NS:
                return False
        return have_detail(pair.rgb_edges)

    def _start(self, greys: Greys) -> None:
        job: Future[Calibration | None] = Future()
        self._job, self._job_is_stale, self._wanted = job, False, _NEW_FRAMES_FOR_A_TRY

        def run() -> None:
            found = None
            try:
                found = estimate(greys)
            except (UnsureError, np.linalg.LinAlgError) as error:
                log.debug("Not yet sure of the rig. %s", error)
            finally:
                job.set_result(found)

        if self._in_background:
            Thread(target=run, name="calibration", daemon=True).start()
        else:
            run()
