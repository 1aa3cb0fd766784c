"""rclpy's messages, made without checking every byte in Python."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..sensors.message_maker import MessageMaker


@cache
def message_type(name: str) -> Any:
    """Raises `ImportError` if its package is not installed."""
    module, _, kind = name.replace("/", ".").rpartition(".")
    return getattr(import_module(module), kind)


def _new(kind: str, /, **fields: Any) -> Any:
    arrays = {name: fields.pop(name) for name in list(fields) if type(fields[name]) is np.ndarray}
    if "level" in fields:  # rclpy holds a `byte` as bytes.
        fields["level"] = bytes([fields["level"]])
    message = message_type(kind)(**fields)
    for name, values in arrays.items():
        getattr(message, name).frombytes(values.view(np.uint8).data)
    return message


LIVE_MESSAGES = MessageMaker(_new)
header, image_message, jpeg_message = LIVE_MESSAGES.header, LIVE_MESSAGES.image, LIVE_MESSAGES.jpeg


def values_of(status: Any) -> dict[str, str]:
    """Of a DiagnosticStatus."""
    return {entry.key: entry.value for entry in status.values}
