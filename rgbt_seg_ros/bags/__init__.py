"""Reading and writing ROS bags, with no ROS."""

from .reader import Bag, is_bag, open_bag
from .record import Record
from .topics import find_topic

__all__ = ["Bag", "Record", "find_topic", "is_bag", "open_bag"]
