"""Pairing by message_filters, for `sync:=approximate` and `sync:=exact`."""

from types import SimpleNamespace
from typing import Any

from ..errors import UserError
from ..pairing import OTHER, Frame, Pair, Sensor
from ..settings import Settings
from ..stream import Selector
from .messages import header

_QUEUE_SIZE = 10


class FilterPairing:
    """Replaces the selector's fused pairs. Liveness and fallback remain the selector's."""

    def __init__(self, settings: Settings, selector: Selector) -> None:
        try:
            import message_filters
        except ImportError as error:
            raise UserError(
                f"sync:={settings.sync} needs message_filters, which comes with a ROS install. "
                "The default, sync:=nearest, does not."
            ) from error
        self._library, self._settings, self._selector = message_filters, settings, selector
        self._fed: dict[Sensor, Frame | None] = dict.fromkeys(OTHER)
        self._matched: list[Pair] = []
        self._restart(epoch=0)

    def instead_of(self, pairs: list[Pair]) -> list[Pair]:
        """Feeds the synchronizer any new frames, and gives its pairs and the lone frames."""
        for sensor, track in self._selector.pairer.tracks.items():
            if track.newest and track.newest is not self._fed[sensor]:
                self._fed[sensor] = track.newest
                self._feed(sensor, track.newest)
        matched, self._matched = self._matched, []
        fusing = len(self._selector.in_use()) == 2
        return matched if fusing else [pair for pair in pairs if not pair.fused]

    def _feed(self, sensor: Sensor, frame: Frame) -> None:
        # After a jump back, a synchronizer's full queue would evict every new frame.
        if frame.epoch > self._epoch:
            self._restart(frame.epoch)
        if frame.epoch == self._epoch:
            stamped = SimpleNamespace(header=header(max(frame.stamp_ns, 0)), frame=frame)
            self._sources[sensor].signalMessage(stamped)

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
