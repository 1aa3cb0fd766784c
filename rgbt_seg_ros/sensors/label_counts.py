"""Counts the ids in label images."""

from functools import reduce
from math import prod

import numpy as np


def label_histogram(*planes: np.ndarray) -> np.ndarray:
    """How many pixels hold each of the 256 ids, with an axis for each plane of labels.

    Labels come in long runs, which are several times quicker to find than pixels are to count.
    """
    flat = [plane.ravel() for plane in planes]
    is_last = np.ones(flat[0].size, bool)
    is_last[:-1] = reduce(np.logical_or, (each[1:] != each[:-1] for each in flat))
    ends, shape = np.flatnonzero(is_last), (256,) * len(planes)
    ids = np.ravel_multi_index([each[ends] for each in flat], shape)
    return np.bincount(ids, np.diff(ends, prepend=-1), prod(shape)).astype(np.int64).reshape(shape)
