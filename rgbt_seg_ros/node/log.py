"""Python's log in ROS's, with the name of the pair that each line is about."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Thread
from typing import Any

from ..stream.settings import about

_PAIR = ContextVar("pair", default="")


class ToRosLog(logging.Handler):
    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger

    def emit(self, record: logging.LogRecord) -> None:
        text = about(_PAIR.get(), record.getMessage())
        # rclpy ties a severity to each calling line.
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(text)
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(text)
        else:
            self._ros_logger.info(text)


@contextmanager
def logging_for(pair: str) -> Iterator[None]:
    token = _PAIR.set(pair)
    try:
        yield
    finally:
        _PAIR.reset(token)


def start_thread(name: str, run: Callable[[], None]) -> Thread:
    """It logs for the same pair as its starter."""
    thread = Thread(target=copy_context().run, args=(run,), name=name, daemon=True)
    thread.start()
    return thread
