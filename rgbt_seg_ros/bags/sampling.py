"""A few pairs from all over a bag, for calibration."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..stream import stamp_ns_of
from .reader import open_bag
from .topics import find_topic

_MAX_SKEW_NS = 60_000_000
_FRAMES_KEPT = 16


def sample_pairs(
    path: Path,
    modality: str,
    count: int,
    rgb_topic: str | None = None,
    aux_topic: str | None = None,
    offset_ns: int = 0,
) -> Iterator[tuple[Any, Any]]:
    """Up to `count` RGB and thermal or depth messages, each pair the nearest in stamp.

    `offset_ns` is added to the second camera's stamps.
    """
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
        waiting: deque[tuple[int, Any]] = deque(maxlen=_FRAMES_KEPT)
        recent: deque[tuple[int, Any]] = deque(maxlen=_FRAMES_KEPT)

        def pairs(until_ns: float) -> Iterator[tuple[Any, Any]]:
            while waiting and recent and waiting[0][0] <= until_ns:
                stamp_ns, message = waiting.popleft()
                # Of equal stamps, which unstamped cameras give, the latest to arrive.
                nearest_ns, partner = min(reversed(recent), key=lambda f: abs(f[0] - stamp_ns))
                if abs(nearest_ns - stamp_ns) <= _MAX_SKEW_NS:
                    yield (message, partner) if slow == rgb_topic else (partner, message)

        seen = 0
        for record in bag.records([slow, fast]):
            seen += record.topic == slow
            if record.topic == fast or seen - 1 in chosen:
                try:
                    message = record.message()
                except UserError:
                    continue
                stamp_ns = stamp_ns_of(message) + (offset_ns if record.topic == aux_topic else 0)
                (recent if record.topic == fast else waiting).append((stamp_ns, message))
                yield from pairs(recent[-1][0] if recent else -np.inf)
        yield from pairs(np.inf)
