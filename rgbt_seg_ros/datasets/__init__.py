"""Dataset folders to samples."""

from .dataset import Dataset, Frame, Sample
from .layouts import open_dataset

__all__ = ["Dataset", "Frame", "Sample", "open_dataset"]
