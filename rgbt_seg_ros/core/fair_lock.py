"""A lock that is granted in the order of asking."""

from collections import deque
from threading import Lock


class FairLock:
    """A thread that has just released a plain lock usually wins it again, and starves the rest."""

    def __init__(self, holders: int = 1) -> None:
        """That many threads may hold it at once."""
        self._guard, self._free = Lock(), holders
        self._waiting: deque[Lock] = deque()

    def __enter__(self) -> None:
        with self._guard:
            if self._free:
                self._free -= 1
                return
            turn = Lock()
            turn.acquire()
            self._waiting.append(turn)
        try:
            turn.acquire()
        except BaseException:  # Ctrl-C must not leave a turn that nobody will take.
            with self._guard:
                if turn in self._waiting:
                    self._waiting.remove(turn)
                    raise
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        with self._guard:
            if self._waiting:
                self._waiting.popleft().release()
            else:
                self._free += 1
