"""Two streams of messages to masks, for the node and bag replay alike. No ROS, and no clock."""

from ..settings import Settings, load_settings
from .pipeline import Pipeline, Result, Views, open_segmenter
from .selector import Selector, stamp_ns_of

__all__ = [
    "Pipeline",
    "Result",
    "Selector",
    "Settings",
    "Views",
    "load_settings",
    "open_segmenter",
    "stamp_ns_of",
]
