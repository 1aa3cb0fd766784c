"""Inference on its own thread, always on the newest pair."""

import faulthandler
import time
from collections import deque
from collections.abc import Callable
from threading import Condition, Thread
from typing import Any

from ..pairing import SECOND, Pair, Sensor
from ..stream import Pipeline, Result
from .filters import FilterPairing

_RECENT_MASKS = 300
_LAST_RESORT_S = 5


class InferenceError(RuntimeError):
    """Inference died or hangs. The process must end, so that a supervisor can restart it."""


class Worker:
    def __init__(self, pipeline: Pipeline, publish: Callable[[Result], None]) -> None:
        self.pipeline = pipeline
        self.lock = Condition()
        """Held around everything that touches the selector."""
        self.dropped = 0
        """Pairs that a newer one replaced before their turn came."""
        self.latencies_ns: deque[int] = deque(maxlen=_RECENT_MASKS)
        self.skews_ns: deque[int] = deque(maxlen=_RECENT_MASKS)
        settings = pipeline.settings
        self._publish, self._timeout_s = publish, settings.inference_timeout
        self._filter = None
        if settings.sync != "nearest":
            self._filter = FilterPairing(settings, pipeline.selector)
        self._next: Pair | None = None
        self._wake_ns: int | None = None
        self._busy_since_ns: int | None = None
        self._error: Exception | None = None
        self._stopping = False
        self._thread = Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def add(self, sensor: Sensor, message: Any) -> None:
        with self.lock:
            self._offer(self.pipeline.add(sensor, message, time.monotonic_ns()))
            due_ns = None if self._next else self.pipeline.selector.deadline_ns()
            if self._next or (due_ns and (self._wake_ns is None or due_ns < self._wake_ns)):
                self.lock.notify()

    def check(self) -> None:
        """Call about once a second. Raises `InferenceError`."""
        if self._error:
            cause = f"{type(self._error).__name__}: {self._error}"
            raise InferenceError(f"Inference failed. {cause}") from self._error
        since_ns = self._busy_since_ns
        if since_ns and time.monotonic_ns() - since_ns > self._timeout_s * SECOND:
            raise self._hang()
        # A hang that holds the GIL would stop these checks too. This timer needs no GIL.
        faulthandler.dump_traceback_later(self._timeout_s + _LAST_RESORT_S, exit=True)

    def stop(self) -> None:
        with self.lock:
            self._stopping = True
            self.lock.notify()
        self._thread.join(self._timeout_s)
        faulthandler.cancel_dump_traceback_later()
        if self._thread.is_alive():
            raise self._hang()

    def _hang(self) -> InferenceError:
        return InferenceError(f"Inference hangs: one frame has taken over {self._timeout_s:g} s.")

    def _offer(self, pairs: list[Pair]) -> None:
        for pair in self._filter.instead_of(pairs) if self._filter else pairs:
            self.dropped += self._next is not None
            self._next = pair

    def _take(self) -> Pair | None:
        """Waits for the next pair, and meanwhile keeps the selector's deadlines."""
        selector = self.pipeline.selector
        with self.lock:
            while not self._next and not self._stopping:
                self._wake_ns, now_ns = selector.deadline_ns(), time.monotonic_ns()
                if self._wake_ns is None:
                    self.lock.wait()
                elif self._wake_ns > now_ns:
                    self.lock.wait((self._wake_ns - now_ns) / SECOND)
                else:
                    self._offer(selector.poll(now_ns))
            pair, self._next = self._next, None
            return None if self._stopping else pair

    def _run(self) -> None:
        try:
            while pair := self._take():
                self._busy_since_ns = time.monotonic_ns()
                if result := self.pipeline.process(pair):
                    self._publish(result)
                    self._record(result)
                self._busy_since_ns = None
        except Exception as error:
            self._error = error

    def _record(self, result: Result) -> None:
        with self.lock:
            self.latencies_ns.append(time.monotonic_ns() - result.arrival_ns)
            if result.skew_ns is not None:
                self.skews_ns.append(abs(result.skew_ns))
