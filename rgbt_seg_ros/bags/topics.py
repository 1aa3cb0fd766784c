"""Which of a bag's image topics is which camera."""

import json
import re
from itertools import islice

import numpy as np

from ..core.errors import UserError
from ..core.modalities import MODALITIES
from ..sensors.encodings import ENCODINGS
from ..sensors.messages import stored_pixels
from .reader import Bag

TRUTH_TOPIC = "/ground_truth"
CLASSES_NOTE = "ground_truth_classes"

_ROLE_IN_WHOLE_NAME = {
    "truth": r"truth",
    "other": r"segmentation(_\d+)?/|prediction|confidence|overlay|/mask|infra\d|disparity",
}
# The first match counts: `aligned_depth_to_color` is depth.
_ROLE_IN_PART = {
    "truth": r"(^|_)(labels?|gt)($|_)",
    **{str(name): sensor.topic_pattern for name, sensor in reversed(MODALITIES.items())},
    "rgb": r"rgb(?![td])|colou?r|visible",
}


def find_topic(bag: Bag, role: str, chosen: str | None = None) -> str:
    """The topic of `rgb`, `thermal`, `depth` or `truth`: the user's, or the only one that fits."""
    if chosen is not None:
        return image_topic(bag, chosen)
    fitting = candidates(bag, role)
    if len(fitting) == 1:
        return fitting[0]
    raise no_single_topic(bag, role, fitting)


def packed_classes(bag: Bag) -> tuple[str, ...]:
    """What the ids in a packed bag's labels mean. Empty for any other bag."""
    return tuple(json.loads(bag.notes.get(CLASSES_NOTE, "[]")))


def no_single_topic(bag: Bag, role: str, fitting: list[str]) -> UserError:
    problem = f"Several topics could be {role}" if fitting else f"No topic looks like {role}"
    listing = _listing(bag, fitting or image_topics(bag))
    return UserError(f"{problem} in {bag.path}. Choose one with --{role}-topic:{listing}")


def image_topic(bag: Bag, name: str) -> str:
    """`name` as the bag spells it, if that topic holds images."""
    topics = image_topics(bag)
    for transport in ("", "/compressed", "/compressedDepth"):
        for topic in topics:
            if topic.strip("/") == name.strip("/") + transport:
                return topic
    raise UserError(f"{bag.path} has no images on {name}. It has:{_listing(bag, topics)}")


def image_topics(bag: Bag) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.holds_images and topic.count)


def candidates(bag: Bag, role: str) -> list[str]:
    """The topics that could have this role, by their names and their first pictures."""
    named = [topic for topic in image_topics(bag) if role_in_name(topic) == role]
    if role == "truth" or (named and role != "rgb"):
        return named
    unnamed = [topic for topic in image_topics(bag) if role_in_name(topic) is None]
    return sorted(named + [topic for topic in unnamed if role in _roles_by_content(bag, topic)])


def role_in_name(topic: str) -> str | None:
    """`/thermal_rig/rgb/image` is RGB, and `/thermal/image_color` is thermal."""
    parts = topic.lower().split("/")[::-1]
    parts.sort(key=lambda part: part.startswith("image"))
    clues = [(topic.lower(), _ROLE_IN_WHOLE_NAME), *((part, _ROLE_IN_PART) for part in parts)]
    for text, roles in clues:
        for role, words in roles.items():
            if re.search(words, text):
                return role
    return None


def _roles_by_content(bag: Bag, topic: str) -> set[str]:
    for record in islice(bag.records([topic]), 10):
        try:
            message = record.message()
            pixels, encoding = stored_pixels(message, "rgb8")
        except UserError:
            continue
        if "compressedDepth" in getattr(message, "format", ""):
            return {"depth"}
        if ENCODINGS[encoding].is_plane:
            return {"thermal"} if pixels.dtype == np.uint8 else {"thermal", "depth"}
        # Grey in three channels may be a thermal camera, or a colour camera at night.
        return {"rgb", "thermal"} if _is_exactly_grey(pixels) else {"rgb"}
    return set()


def _is_exactly_grey(pixels: np.ndarray) -> bool:
    return pixels.shape[2:] >= (3,) and bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _listing(bag: Bag, topics: list[str]) -> str:
    lines = (f"\n  {topic} ({bag.topics[topic].count} messages)" for topic in topics)
    return "".join(lines) or " no image topics at all."
