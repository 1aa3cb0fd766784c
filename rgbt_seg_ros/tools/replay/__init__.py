"""The node's pipeline over a recording."""

from .options import BagOptions
from .replay import ReplayResult, replay

__all__ = ["BagOptions", "ReplayResult", "replay"]
