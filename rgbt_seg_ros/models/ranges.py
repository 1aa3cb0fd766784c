"""The ranges that int8 needs, as a model file stores them."""

from dataclasses import dataclass

import numpy as np
import onnx

from .graph import metadata, store_arrays, stored_arrays

_KEY = "rgbt_seg.int8"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    """Past the first layer, the median frame's extremes: a freak frame would coarsen the rest."""
    means: np.ndarray
    """Of each channel."""


def store_ranges(graph: onnx.ModelProto, ranges: dict[str, Range]) -> None:
    arrays = {
        "names": np.array(list(ranges), "S"),
        "limits": np.array([(each.low, each.high) for each in ranges.values()], np.float32),
        "ends": np.cumsum([each.means.size for each in ranges.values()]),
        "means": np.concatenate([each.means for each in ranges.values()]),
    }
    store_arrays(graph, _KEY, arrays)


def has_ranges(graph: onnx.ModelProto) -> bool:
    return _KEY in metadata(graph)


def stored_ranges(graph: onnx.ModelProto) -> dict[str, Range]:
    stored = stored_arrays(graph, _KEY)
    means = np.split(stored["means"], stored["ends"][:-1])
    rows = zip(stored["names"], stored["limits"].tolist(), means, strict=True)
    return {name.decode(): Range(low, high, each) for name, (low, high), each in rows}
