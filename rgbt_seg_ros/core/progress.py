"""How a long job tells its caller how far it is."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    def __call__(self, items: Iterable[Item], total: int, doing: str) -> Iterable[Item]:
        """Passes `items` on, of which there are about `total`."""


def quietly(items: Iterable[Item], total: int, doing: str) -> Iterable[Item]:
    return items
