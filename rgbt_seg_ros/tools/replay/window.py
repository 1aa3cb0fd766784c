"""The part of a bag to replay: its cameras' topics and a time window."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from ...bags import Bag, find_topic
from ...bags.topics import candidates, image_topics, no_single_topic, role_in_name
from ...core.errors import UserError
from ...core.modalities import DEFAULT_MODALITY, MODALITIES, Modality
from ...stream.pairing import Sensor

ABSENT = "none"
"""In place of a topic: do without it."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BagWindow:
    bag: Bag
    modality: Modality
    cameras: Mapping[str, Sensor]
    """By topic."""
    start_s: float = 0.0
    end_s: float | None = None

    @property
    def span_s(self) -> tuple[float, float]:
        start_ns, stop_ns = self.bag.window_ns(self.start_s, self.end_s)
        return self.time_s(start_ns), self.time_s(stop_ns)

    def mask_rate_hz(self, mask_topic: str | None = None) -> float:
        """About: that of the recorded masks, or else of the slower camera."""
        count = min(
            self.bag.topics[topic].count for topic in ([mask_topic] if mask_topic else self.cameras)
        )
        return min(max((count - 1) / (self.time_s(self.bag.end_ns) or 1), 1), 240)

    def expected_masks(self) -> int:
        start_s, end_s = self.span_s
        return round((end_s - start_s) * self.mask_rate_hz()) + 1

    def time_s(self, log_time_ns: int) -> float:
        return (log_time_ns - self.bag.start_ns) / 1e9


def likely_modality(bag: Bag, topics: Mapping[str, str | None]) -> Modality:
    """For when no model is named: depth only if the user or the topics' names say so."""
    named = {role_in_name(topic) for topic in image_topics(bag)}
    asked = [m for kind in topics for m in MODALITIES if m == kind and topics[kind]]
    return next(iter(asked or [m for m in MODALITIES if m in named]), DEFAULT_MODALITY)


def find_cameras(
    bag: Bag, modality: Modality, topics: Mapping[str, str | None], required: bool = True
) -> dict[str, Sensor]:
    """`topics` are the user's choices, by role. Unless `required`, a camera may be missing."""
    for other in (other for other in MODALITIES if other != modality and topics.get(other)):
        raise UserError(f"The model takes RGB and {modality}, so --{other}-topic does not apply.")
    topics = {"rgb": None, modality: None, **topics}
    roles: dict[Sensor, str] = {"rgb": "rgb", "aux": modality}
    fitting = {
        sensor: [find_topic(bag, role, topics[role])] if topics[role] else candidates(bag, role)
        for sensor, role in roles.items()
        if topics[role] != ABSENT
    }
    # A topic that is certainly one camera is not the other.
    certain = {sensor: found[0] for sensor, found in fitting.items() if len(found) == 1}
    if len(set(certain.values())) < len(certain):
        if topics["rgb"] and topics[modality]:
            raise UserError(f"{certain['rgb']} cannot be both cameras.")
        del certain["rgb" if topics[modality] else "aux"]
    cameras = {topic: sensor for sensor, topic in certain.items()}
    for sensor in (sensor for sensor in fitting if sensor not in certain):
        left = [topic for topic in fitting[sensor] if topic not in cameras]
        if len(left) == 1:
            cameras[left[0]] = sensor
        elif required and (sensor == "rgb" or _has_further_cameras(bag, cameras)):
            raise no_single_topic(bag, roles[sensor], left)
    if required and "rgb" not in cameras.values():
        raise UserError("Masks take the RGB camera's geometry, so the bag needs an RGB topic.")
    cameras = dict(sorted(cameras.items(), key=lambda item: item[1] != "rgb"))
    log.info(
        "Reading %s.", ", ".join(f"{roles[s]} from {t}" for t, s in cameras.items()) or "masks"
    )
    return cameras


def _has_further_cameras(bag: Bag, cameras: Mapping[str, Sensor]) -> bool:
    further = (topic for topic in image_topics(bag) if topic not in cameras)
    return any(role_in_name(topic) not in ("truth", "other") for topic in further)
