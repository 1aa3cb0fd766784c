"""Which of a bag's image topics is which camera."""

import json
import re
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice

import numpy as np

from ..core.errors import UserError
from ..core.modalities import MODALITIES
from ..rigs.camera_info import TRANSPORT_SUFFIXES
from ..sensors.encodings import ENCODINGS
from ..sensors.messages import stored_pixels
from ..sensors.thermal import crop_telemetry, stacked_counts
from .channel import VIDEO_TYPES
from .reader import Bag
from .video import has_pyav, needs_pyav

TRUTH_TOPIC = "/ground_truth"
CLASSES_NOTE = "ground_truth_classes"

_TRANSPORTS = ("", *TRANSPORT_SUFFIXES)
_MOST_LISTED, _MOST_LOOKED_AT = 12, 32
"""Each look at a topic's pictures reads the bag's index anew."""
_NARROW_SPREAD, _COLDEST_KELVIN, _LEAST_COUNT = 1.6, 200, 1500
"""Counts and kelvin sit on a large offset, so a scene's highest is not far above its lowest."""
_FEW_HOLES, _MANY_HOLES = 0.002, 0.02

_ROLE_IN_WHOLE_NAME = {
    "truth": r"truth",
    "other": r"segmentation(_\d+)?/|prediction|confidence|overlay|/mask|infra\d|disparity"
    r"|sensor_\d+/(infrared|fisheye)_",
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
    topics = fitting or image_topics(bag)
    listing = _listing(bag, topics)
    if role == "thermal" and not fitting:
        depth = (t for t in topics[:_MOST_LISTED] if _roles_by_content(bag, t) == {"depth"})
        if found := next(depth, None):
            listing += f"\nIf {found} is depth, as it seems, pass it as --depth-topic."
    return UserError(f"{problem} in {bag.path}. Choose one with --{role}-topic:{listing}")


def recorded_as(bag: Bag, name: str) -> str | None:
    """`name` as the bag spells it, in whichever transport, if that topic holds images."""
    spelt = {topic.strip("/"): topic for topic in _all_image_topics(bag)}
    wanted = (name.strip("/") + transport for transport in _TRANSPORTS)
    return next((spelt[topic] for topic in wanted if topic in spelt), None)


def image_topic(bag: Bag, name: str) -> str:
    """As `recorded_as`, or else an error that lists the likeliest topics."""
    if topic := recorded_as(bag, name):
        return _readable(bag, [topic])[0]
    topics = _all_image_topics(bag)
    topics.sort(key=lambda topic: -SequenceMatcher(None, name, topic).ratio())
    raise UserError(f"{bag.path} has no images on {name}. It has:{_listing(bag, topics)}")


def image_topics(bag: Bag) -> list[str]:
    """Without the video of a camera whose images are there too."""
    topics = _all_image_topics(bag)
    stills = {topic for topic in topics if bag.topics[topic].msgtype not in VIDEO_TYPES}
    return [
        topic
        for topic in topics
        if topic in stills or not any(topic.rpartition("/")[0] + t in stills for t in _TRANSPORTS)
    ]


def candidates(bag: Bag, role: str) -> list[str]:
    """The topics that could have this role, by their names and their first pictures."""
    topics = image_topics(bag)
    found = [topic for topic in topics if role_in_name(topic) == role]
    if role == "thermal" and len(found) <= _MOST_LISTED:
        found = [topic for topic in found if not _is_surely_depth(_first_image(bag, topic)[0])]
    if role == "rgb" or not (found or role == "truth"):
        unnamed = [topic for topic in topics if role_in_name(topic) is None]
        if len(unnamed) <= _MOST_LOOKED_AT:
            found = sorted(found + [t for t in unnamed if role in _roles_by_content(bag, t)])
        else:
            found = found or unnamed
    if not 0 < len(found) <= _MOST_LISTED:
        return found
    return _readable(bag, [topic for topic in found if not bag.is_video(topic)] or found)


def _all_image_topics(bag: Bag) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.holds_images and topic.count)


def _readable(bag: Bag, topics: list[str]) -> list[str]:
    if bag.is_video(topics[0]) and not has_pyav():
        raise needs_pyav(topics[0])
    return topics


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


def _first_image(bag: Bag, topic: str) -> tuple[np.ndarray | None, str]:
    """Its pixels, and their encoding or the word compressedDepth."""
    for record in islice(bag.records([topic]), 10):
        with suppress(UserError):
            message = record.message()
            pixels, encoding = stored_pixels(message, "rgb8")
            if "compressedDepth" in getattr(message, "format", ""):
                return pixels, "compressedDepth"
            counts = stacked_counts(pixels)
            return (pixels, encoding) if counts is None else (counts, "mono16")
    return None, ""


def _roles_by_content(bag: Bag, topic: str) -> set[str]:
    pixels, encoding = _first_image(bag, topic)
    if pixels is None:
        return {"rgb", "thermal"} if bag.is_video(topic) else set()
    if encoding == "compressedDepth":
        return {"depth"}
    if not ENCODINGS[encoding].is_plane:
        # Grey in three channels may be a thermal camera, or a colour camera at night.
        return {"rgb", "thermal"} if _is_exactly_grey(pixels) else {"rgb"}
    if pixels.dtype == np.uint8:
        return {"thermal"}
    holes, low, high = _holes_and_range(pixels)
    least = _LEAST_COUNT if pixels.dtype == np.uint16 else _COLDEST_KELVIN
    is_heat = holes < _FEW_HOLES and least < low and high < _NARROW_SPREAD * low
    return {"thermal", "depth"} if is_heat else {"depth"}


def _is_surely_depth(pixels: np.ndarray | None) -> bool:
    """Enough to overrule a name: it has a stereo camera's holes, and both near and far values."""
    if pixels is None or pixels.ndim != 2 or pixels.dtype != np.uint16:
        return False
    holes, low, high = _holes_and_range(pixels)
    return holes > _MANY_HOLES and _NARROW_SPREAD * low < high < np.iinfo(np.uint16).max


def _holes_and_range(plane: np.ndarray) -> tuple[float, float, float]:
    sample = crop_telemetry(plane)[::4, ::4]
    valid = sample[np.isfinite(sample) & (sample > 0)]
    low, high = np.percentile(valid, (5, 95)) if valid.size else (0, 0)
    return 1 - valid.size / sample.size, float(low), float(high)


def _is_exactly_grey(pixels: np.ndarray) -> bool:
    return pixels.shape[2:] >= (3,) and bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _listing(bag: Bag, topics: list[str]) -> str:
    lines = [f"\n  {t} ({bag.topics[t].count} messages)" for t in topics[:_MOST_LISTED]]
    if len(topics) > _MOST_LISTED:
        lines.append(f"\n  ... of the bag's {len(_all_image_topics(bag))} image topics")
    return "".join(lines) or " no image topics at all."
