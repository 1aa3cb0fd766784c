"""A few pairs from all over a bag, for calibration."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from .reader import open_bag, stamp_ns
from .topics import find_topic

_MAX_SKEW_NS = 60_000_000
_FRAMES_KEPT = 16


def sample_pairs(
    path: Path,
    modality: str,
    count: int,
    rgb_topic: str | None = None,
    aux_topic: str | None = None,
) -> Iterator[tuple[Any, Any]]:
    """Up to `count` RGB and thermal or depth messages, each pair the nearest in stamp."""
    with open_bag(path) as bag:
        rgb_topic, aux_topic = (
            find_topic(bag, "rgb", rgb_topic),
            find_topic(bag, modality, aux_topic),
        )
        if rgb_topic == aux_topic:
            raise UserError(f"{rgb_topic} cannot be both cameras.")
        slow, fast = sorted((aux_topic, rgb_topic), key=lambda topic: bag.topics[topic].count)
        total = bag.topics[slow].count
        chosen = set(np.linspace(0, total - 1, min(count, total)).round().tolist())
        waiting: deque[Any] = deque(maxlen=_FRAMES_KEPT)
        recent: deque[Any] = deque(maxlen=_FRAMES_KEPT)

        def pairs(until_ns: float) -> Iterator[tuple[Any, Any]]:
            while waiting and recent and stamp_ns(waiting[0]) <= until_ns:
                message = waiting.popleft()
                skews = [abs(stamp_ns(other) - stamp_ns(message)) for other in recent]
                if min(skews) <= _MAX_SKEW_NS:
                    # Of equal stamps, which unstamped cameras give, the latest to arrive.
                    partner = recent[-1 - skews[::-1].index(min(skews))]
                    yield (message, partner) if slow == rgb_topic else (partner, message)

        seen = 0
        for record in bag.records([slow, fast]):
            seen += record.topic == slow
            if record.topic == fast or seen - 1 in chosen:
                try:
                    (recent if record.topic == fast else waiting).append(record.message())
                except UserError:
                    continue
                yield from pairs(stamp_ns(recent[-1]) if recent else -1)
        yield from pairs(np.inf)
