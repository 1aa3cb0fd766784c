"""Dataset folders to samples."""

from .dataset import Dataset, Frame, Sample
from .own import open_own as open_dataset

__all__ = ["Dataset", "Frame", "Sample", "open_dataset"]
