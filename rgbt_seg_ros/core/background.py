"""Lets decoding and encoding run beside inference, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import count
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = 2
) -> Generator[Result, None, None]:
    """`map` on other threads, a few items ahead of its reader. One thread also works in order."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch(items: Generator[Item, None, None]) -> Iterator[Item]:
    """Runs a generator that never yields None on another thread, a few items ahead."""
    with closing(items), closing(ahead(lambda _: next(items, None), count(), 1)) as results:
        for item in results:
            if item is None:
                return
            yield item
