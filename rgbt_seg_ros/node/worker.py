"""Inference on its own thread, always on the newest pair."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition
from typing import Any

from ..core.errors import BackendError
from ..core.fair_lock import FairLock
from ..core.units import SECOND
from ..stream.pairing import Pair, Sensor
from ..stream.pipeline import Pipeline, Result
from .log import start_thread

_RECENT_MASKS = 300
_LONGEST_CHECK_GAP_NS = 3 * SECOND // 2
"""Any more between two checks was a pause of the whole process, and not inference's time."""


class Worker:
    def __init__(self, pipeline: Pipeline, publish: Callable[[Result], None]) -> None:
        self._pipeline, self._publish = pipeline, publish
        self._lock, self._frame_lock = Condition(), FairLock()
        self._latencies_ns: deque[int] = deque(maxlen=_RECENT_MASKS)
        self._skews_ns: deque[int] = deque(maxlen=_RECENT_MASKS)
        self._checked_ns, self._busy_ns = time.monotonic_ns(), 0
        self._next: Pair | None = None
        self._wake_ns: int | None = None
        self._checked_frame_ns: int | None = None
        self._busy_since_ns: int | None = None
        self._error: Exception | None = None
        self._stopping = False
        self._thread = start_thread("inference", self._run)

    @property
    def _timeout_s(self) -> float:
        return self._pipeline.settings.inference_timeout

    @contextmanager
    def between_frames(self) -> Iterator[None]:
        with self._frame_lock, self._lock:
            yield
            self._lock.notify()  # Its deadline may have moved.

    def add(self, sensor: Sensor, message: Any, sequence: int) -> None:
        with self._lock:
            self._offer(self._pipeline.add(sensor, message, time.monotonic_ns(), sequence))
            due_ns = None if self._next else self._pipeline.deadline_ns()
            if self._next or (due_ns and (self._wake_ns is None or due_ns < self._wake_ns)):
                self._lock.notify()

    def recent_ns(self) -> tuple[list[int], list[int]]:
        """The latencies and the skews of the latest masks."""
        with self._lock:
            return list(self._latencies_ns), list(self._skews_ns)

    def check(self) -> None:
        """Call about once a second. Raises what stopped the thread, or that it hangs."""
        if self._error:
            raise self._error
        since_ns, now_ns = self._busy_since_ns, time.monotonic_ns()
        if since_ns is None or since_ns > self._checked_ns:
            self._busy_ns = 0
        if since_ns is not None:
            self._busy_ns += min(now_ns - max(since_ns, self._checked_ns), _LONGEST_CHECK_GAP_NS)
        self._checked_ns = now_ns
        if self._busy_ns > self._timeout_s * SECOND and since_ns == self._checked_frame_ns:
            raise self._hang()
        self._checked_frame_ns = since_ns

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            self._lock.notify()
        self._thread.join(self._timeout_s)
        if self._thread.is_alive():
            raise self._hang()

    def _hang(self) -> BackendError:
        return BackendError(f"Inference hangs: one frame has taken over {self._timeout_s:g} s.")

    def _offer(self, pairs: list[Pair]) -> None:
        for pair in pairs:
            if self._next:
                self._pipeline.drop()
            self._next = pair

    def _take(self) -> Pair | None:
        """Waits for the next pair, and meanwhile keeps the selector's deadlines."""
        with self._lock:
            while not self._next and not self._stopping:
                self._wake_ns, now_ns = self._pipeline.deadline_ns(), time.monotonic_ns()
                if self._wake_ns is None:
                    self._lock.wait()
                elif self._wake_ns > now_ns:
                    self._lock.wait((self._wake_ns - now_ns) / SECOND)
                else:
                    self._offer(self._pipeline.poll(now_ns))
            pair, self._next = self._next, None
            return None if self._stopping else pair

    def _run(self) -> None:
        try:
            while pair := self._take():
                self._busy_since_ns = time.monotonic_ns()
                with self._frame_lock:
                    if result := self._pipeline.process(pair):
                        self._publish(result)
                        self._record(result)
                self._busy_since_ns = None
        except Exception as error:
            self._error = error

    def _record(self, result: Result) -> None:
        with self._lock:
            self._latencies_ns.append(time.monotonic_ns() - result.arrival_ns)
            if result.skew_ns is not None:
                self._skews_ns.append(abs(result.skew_ns))
