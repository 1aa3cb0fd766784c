"""The one interface that every inference back end has."""

from abc import ABC, abstractmethod

import numpy as np


class Backend(ABC):
    """Runs one model. Not thread-safe: the caller serialises `run`."""

    name: str
    precision: str
    warning: str | None = None
    """Something that users should keep seeing, such as a GPU that could not be used."""

    @abstractmethod
    def run(self, rgb: np.ndarray, aux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Contiguous uint8 HxWx3 and HxW at the card's input size, to labels and confidence.

        Both results are 2-D uint8 and are only valid until the next call.
        """

    @abstractmethod
    def close(self) -> None:
        """Free everything. May be called twice."""
