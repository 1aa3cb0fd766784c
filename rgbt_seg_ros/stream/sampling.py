"""A few pairs from all over a bag, for calibration."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..bags import Bag
from ..bags.reader import open_bag
from ..bags.topics import find_topic
from ..core.errors import UnusableFrame, UserError
from ..core.units import SECOND
from ..sensors.geometry import ArrayPair
from ..sensors.messages import decode_aux, stamp_ns_of
from .decoder import RgbReader
from .pairing import Pair, Pairer, Sensor

_MAX_LAG_NS = SECOND

log = logging.getLogger(__name__)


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
        sensors: dict[str, Sensor] = {rgb_topic: "rgb", aux_topic: "aux"}
        total = min(bag.topics[topic].count for topic in sensors)
        chosen = set(np.linspace(0, total - 1, min(count, total)).round().tolist())
        for number, pair in enumerate(_pairs(bag, sensors, offset_ns)):
            if number in chosen and pair.rgb and pair.aux:
                yield pair.rgb.message, pair.aux.message


def decoded(
    messages: Iterable[tuple[Any, Any]], modality: str, rgb_bit_depth: int
) -> Iterator[ArrayPair]:
    """Skips broken messages, unless there is nothing else."""
    faults, total, read_rgb = [], 0, RgbReader(rgb_bit_depth)
    for rgb, aux in messages:
        total += 1
        try:
            yield read_rgb(rgb), decode_aux(aux, modality)
        except UserError as error:
            faults.append(str(error))
    if faults and len(faults) == total:
        raise UserError(faults[0])
    if faults:
        log.warning("Skipped %d of %d pairs. %s", len(faults), total, faults[0])


def _pairs(bag: Bag, sensors: Mapping[str, Sensor], offset_ns: int) -> Iterator[Pair]:
    pairer, offsets_ns = Pairer(_MAX_LAG_NS), {"rgb": 0, "aux": offset_ns}
    for record in bag.records(sensors):
        try:
            message = record.message()
        except UnusableFrame:
            continue
        sensor, arrival_ns = sensors[record.topic], record.log_time_ns
        # Cameras that do not stamp their frames are paired as they were recorded.
        stamp_ns = stamp_ns_of(message)
        stamp_ns = stamp_ns + offsets_ns[sensor] if stamp_ns else arrival_ns
        pairer.add(sensor, stamp_ns, arrival_ns, message)
        yield from pairer.pairs()
    yield from pairer.pairs(patient=False)
