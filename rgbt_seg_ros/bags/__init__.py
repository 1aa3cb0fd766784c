"""Reading and writing ROS bags, with no ROS."""

from .reader import Bag, Record, is_bag, open_bag
from .topics import find_topic

__all__ = ["Bag", "Record", "find_topic", "is_bag", "open_bag"]
