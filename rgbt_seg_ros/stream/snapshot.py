"""All that others may know of a pair of streams, at one moment."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.faults import Fault
from .pairing import Sensor
from .recent import Outcome
from .rig_sources import RigSource
from .sensor_state import SensorState

_FEWEST_GAPS = 3


@dataclass(frozen=True)
class SensorSnapshot:
    kind: str
    """rgb, thermal or depth."""
    state: SensorState
    messages: int
    frames: int
    """Messages that were neither repeats nor broken."""
    skipped: int
    decode_error: str
    """Why the last skipped message was."""
    message_bytes: int
    stamps_ns: Sequence[int]
    """Of the latest messages."""

    def lost_share(self) -> float:
        """Frames that never came leave gaps of whole periods. A single outage does not count."""
        gaps_ns = np.diff(self.stamps_ns)
        gaps_ns = gaps_ns[gaps_ns > 0]
        if gaps_ns.size < _FEWEST_GAPS:
            return 0.0
        period_ns = np.median(gaps_ns[gaps_ns < 1.5 * np.percentile(gaps_ns, 10)])
        sent = np.sort(np.maximum(np.round(gaps_ns / period_ns), 1))[:-1]
        return float(1 - sent.size / sent.sum()) if (sent > 1).sum() > 1 else 0.0


@dataclass(frozen=True)
class Snapshot:
    sensors: Mapping[Sensor, SensorSnapshot]
    faults: Sequence[Fault]
    """Worst first."""
    totals: Counter[Outcome]
    unpaired: int
    offset_ns: int | None
    """How far the second stream's stamps run behind RGB's, as they arrive."""
    rig: RigSource | None
    """Where the rig that is being fused through came from."""
    correction_ns: int
    """Added to the second camera's stamps, as measured from the images."""

    @property
    def skipped(self) -> int:
        return sum(sensor.skipped for sensor in self.sensors.values())
