"""Pairing by message_filters, for `sync:=approximate` and `sync:=exact`."""

from types import SimpleNamespace
from typing import Any

from ..core.errors import UserError
from ..stream.pairing import OTHER, Pair, Sensor, StampedMessage
from ..stream.settings import Settings
from .messages import header

_QUEUE_SIZE = 10


class FilterMatcher:
    """A `Matcher` for the selector."""

    def __init__(self, settings: Settings) -> None:
        try:
            import message_filters
        except ImportError as error:
            raise UserError(
                f"sync:={settings.sync} needs message_filters, which comes with a ROS install. "
                "The default, sync:=nearest, does not."
            ) from error
        self._library, self._settings = message_filters, settings
        self._matched: list[Pair] = []
        self._restart(epoch=0)

    def add(self, sensor: Sensor, frame: StampedMessage) -> list[Pair]:
        # After a jump back, a synchronizer's full queue would evict every new frame.
        if frame.epoch > self._epoch:
            self._restart(frame.epoch)
        if frame.epoch == self._epoch:
            stamped = SimpleNamespace(header=header(max(frame.stamp_ns, 0)), frame=frame)
            self._sources[sensor].signalMessage(stamped)
        matched, self._matched = self._matched, []
        return matched

    def _restart(self, epoch: int) -> None:
        self._epoch = epoch
        self._sources = {sensor: self._library.SimpleFilter() for sensor in OTHER}
        sources = list(self._sources.values())
        if self._settings.sync == "exact":
            synchronizer = self._library.TimeSynchronizer(sources, _QUEUE_SIZE)
        else:
            synchronizer = self._library.ApproximateTimeSynchronizer(
                sources, _QUEUE_SIZE, self._settings.slop
            )
        synchronizer.registerCallback(self._match)

    def _match(self, rgb: Any, aux: Any) -> None:
        self._matched.append(Pair(rgb.frame, aux.frame))
