"""Watches for stamps that do not say when the pictures were taken."""

from ..core.units import MS, SECOND
from ..rigs.delay import StampedFields, measure_delay
from ..rigs.rig import Rig
from .comparison import Comparison

_BURST_NS, _FEWEST_PAIRS = 560 * MS, 9
_SHORTEST_GAP_NS, _LONGEST_GAP_NS = 22 * MS, 300 * MS
_RESTS_PER_BURST = 3
NOTABLE_DELAY_NS = 20 * MS
"""If another frame clearly matches better than the one that is paired."""
_NOTABLE_IN_DOUBT_NS, _ALIKE_NS = 40 * MS, 25 * MS
_REMEMBERED_NS = 10 * SECOND


class DelayMeter:
    """It looks at a burst of pairs now and then, so that most frames cost nothing."""

    def __init__(self) -> None:
        self._burst: list[StampedFields] = []
        self._rig: Rig | None = None
        self._rest_until_ns = 0
        self._suspected: tuple[int, int] | None = None
        """When a delay was last measured, and how long it was."""

    def add(self, pair: Comparison, rig: Rig, rgb_ns: int, aux_ns: int) -> int:
        """What to add to the second camera's stamps: 0 until it is certain or found twice."""
        if rgb_ns < self._rest_until_ns:
            return 0
        if self._burst:
            last = self._burst[-1]
            gaps_ns = rgb_ns - last.rgb_ns, aux_ns - last.aux_ns
            if rig is not self._rig or max(map(abs, gaps_ns)) > _LONGEST_GAP_NS:
                self._burst = []
            elif min(gaps_ns) < _SHORTEST_GAP_NS:
                return 0
        fields = pair.rgb_edges.field, pair.aux_edges(rig).field
        self._rig = rig
        self._burst.append(StampedFields(rgb_ns, aux_ns, *fields))
        lasted_ns = rgb_ns - self._burst[0].rgb_ns
        if lasted_ns < _BURST_NS or len(self._burst) < _FEWEST_PAIRS:
            return 0
        found, self._burst = measure_delay(self._burst), []
        self._rest_until_ns = rgb_ns + _RESTS_PER_BURST * lasted_ns
        if found is None:
            return 0
        before, self._suspected, delay_ns = self._suspected, None, found.delay_ns
        if found.is_certain and abs(delay_ns) > NOTABLE_DELAY_NS:
            return delay_ns
        if abs(delay_ns) < _NOTABLE_IN_DOUBT_NS:
            return 0
        if before and rgb_ns - before[0] < _REMEMBERED_NS and abs(delay_ns - before[1]) < _ALIKE_NS:
            return (delay_ns + before[1]) // 2
        self._suspected, self._rest_until_ns = (rgb_ns, delay_ns), 0
        return 0
