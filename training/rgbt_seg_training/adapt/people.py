"""Where the people are, by the teacher and the model together.

The teacher knows more cameras, and the model sees finer detail. They seldom invent the same person.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rgbt_seg_ros.datasets import Frame

from ..checkpoint import Checkpoint
from ..frames import fit_frame
from ..validation import predict_logits

_VIEWS = (1.0, False), (1.5, True), (2.0, False)
"""Enlargements, which make distant people as tall as nearer ones, and whether to mirror."""


def joint_chance(teachers: Tensor, model: Checkpoint, frame: Frame, person: int) -> np.ndarray:
    """From the teacher's chance of a person over the frame, and as large. Log-odds are averaged."""
    fitted = fit_frame(frame, model.card)
    views = (_log_odds(model, fitted, person, *view)[None, None] for view in _VIEWS)
    own = torch.cat([functional.interpolate(v, teachers.shape, mode="bilinear") for v in views])
    return ((teachers.cpu().logit(1e-6) + own.mean((0, 1))) / 2).sigmoid().numpy()


def _log_odds(model: Checkpoint, frame: Frame, person: int, zoom: float, mirror: bool) -> Tensor:
    rgb, aux = (
        cv2.resize(plane[:, :: -1 if mirror else 1], None, None, zoom, zoom, cv2.INTER_CUBIC)
        for plane in (frame.rgb, frame.aux)
    )
    odds = (
        predict_logits(model.network, Frame(rgb, aux, frame.labels)).softmax(0)[person].logit(1e-6)
    )
    return odds.flip(1) if mirror else odds
