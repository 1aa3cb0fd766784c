"""The one interface that every inference back end has."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..core.errors import UserError

log = logging.getLogger(__name__)

T = TypeVar("T")


class CompileError(UserError):
    """The model does not compile in one precision. Another may do."""


class Backend(ABC):
    """Runs one model."""

    name: str
    precision: str
    concurrency = 1
    """How many threads the caller may let into `run` at once. Above 1, `close` may come too."""
    warning: str | None = None
    """Something that users should keep seeing, such as a GPU that could not be used."""

    @abstractmethod
    def run(self, rgb: np.ndarray, aux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Contiguous uint8 HxWx3 and HxW at the card's input size, to labels and confidence.

        Both results are 2-D uint8 and are only valid until the next call: with a `concurrency`
        above 1, the same thread's.
        """

    @abstractmethod
    def close(self) -> None:
        """Free everything. May be called twice."""


def first_that_compiles(precisions: Sequence[str], compile_in: Callable[[str], T]) -> T:
    """Each precision that fails gives way to the next. The last one's error is raised."""
    for precision, following in pairwise(precisions):
        try:
            return compile_in(precision)
        except CompileError as error:
            log.warning("%s Trying %s.", error, following)
    return compile_in(precisions[-1])
