"""The teacher's masks, for `rgbt-seg extract` to start people's labels from."""

from collections.abc import Callable

import numpy as np

from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.models.card import ModelCard

from .extra import training_extra
from .shipped import shipped_teacher


def teacher_for(card: ModelCard) -> Callable[[Frame], np.ndarray] | None:
    """None if no shipped teacher has the model's classes."""
    if (path := shipped_teacher(card)) is None:
        return None
    with training_extra():
        from .checkpoint import load_checkpoint
        from .labeller import Labeller, best_labels

    labeller = Labeller(load_checkpoint(path))
    return lambda frame: best_labels(labeller.probabilities(frame), frame.labels)
