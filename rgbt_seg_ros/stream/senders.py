"""Keeps to one of several publishers on a topic.

Neither rclpy nor a bag says who sent a message, so publishers are told apart by what their
messages look like, by their clocks, and by their sequence numbers where those are known.
"""

from dataclasses import dataclass
from typing import Any

from ..core.units import MS, SECOND
from ..sensors.messages import stamp_ns_of

_GONE_NS, _GONE_GAPS = 300 * MS, 3
_MOST_LOST_MESSAGES, _MOST_SENDERS, _NOTABLE_REFUSALS = 30, 4, 3


@dataclass(eq=False)
class _Sender:
    looks: tuple[Any, ...]
    stamp_ns: int
    sequence: int
    arrival_ns: int
    gap_ns: int = 0

    def distance_to(self, new: "_Sender") -> tuple[int, int] | None:
        """None if `new` cannot be this sender's next message."""
        steps, waited_ns = new.sequence - self.sequence, new.stamp_ns - self.stamp_ns
        if new.looks != self.looks:
            return None
        if new.sequence:
            return (steps, abs(waited_ns)) if 0 < steps <= _MOST_LOST_MESSAGES else None
        return (0, waited_ns) if 0 <= waited_ns <= SECOND else None

    def is_gone(self, now_ns: int) -> bool:
        return now_ns - self.arrival_ns > max(_GONE_NS, _GONE_GAPS * self.gap_ns)


class Senders:
    """A newcomer is followed at once, as it may be a restarted driver. If the earlier publisher
    then speaks again, there are two, and the earlier one is kept until it falls silent."""

    def __init__(self) -> None:
        self.refused_last = False
        self._senders: list[_Sender] = []
        """The latest to speak comes first."""
        self._kept: _Sender | None = None
        self._is_contested = False
        self._refusals, self._refused_ns = 0, 0

    def admit(self, message: Any, arrival_ns: int, sequence: int = 0) -> bool:
        form = ("format",) if hasattr(message, "format") else ("width", "height", "encoding")
        looks = message.header.frame_id, *(getattr(message, name) for name in form)
        new = _Sender(looks, stamp_ns_of(message), sequence, arrival_ns)
        # A sender is judged by the other's messages: when all are quiet, none has gone.
        fitting = {s: d for s in self._senders if (d := s.distance_to(new)) is not None}
        sender = min(fitting, key=fitting.__getitem__, default=new)
        others = [s for s in self._senders if s is not sender and not s.is_gone(arrival_ns)]
        sender.gap_ns = arrival_ns - sender.arrival_ns
        sender.stamp_ns, sender.sequence, sender.arrival_ns = new.stamp_ns, sequence, arrival_ns
        self._senders = [sender, *others][:_MOST_SENDERS]
        if not others:
            self._kept, self._is_contested = sender, False
        elif sender is not self._kept and not (self._is_contested and self._kept in others):
            self._kept, self._is_contested = sender, sender is not new
        self.refused_last = sender is not self._kept
        if self.refused_last:
            recent = arrival_ns - self._refused_ns < 2 * SECOND
            self._refusals, self._refused_ns = recent * self._refusals + 1, arrival_ns
        return not self.refused_last

    def are_several(self, now_ns: int) -> bool:
        return self._refusals >= _NOTABLE_REFUSALS and now_ns - self._refused_ns < 2 * SECOND
