"""Makes confidence mean something: of the pixels at 80%, about 80% are right."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rgbt_seg_ros.core.labels import NO_LABEL, has_background
from rgbt_seg_ros.datasets import Dataset, Sample
from rgbt_seg_ros.evaluation.tally import id_tables
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.geometry import resize

from .frames import fit_frame
from .networks.base import Network
from .validation import predict_logits

logger = logging.getLogger(__name__)

_TEMPERATURES = np.geomspace(0.5, 4, 37)
_BINS, _MOST_CELLS_A_FRAME = 10, 4000


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence from 0 to 1."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def fit_temperature(
    network: Network, card: ModelCard, dataset: Dataset, samples: Sequence[Sample]
) -> ModelCard:
    """On predicted foreground. A background is most of a frame, and is nearly always right."""
    _, from_truth, from_model = id_tables(card, dataset.classes, dataset.stands_for)
    logits, right = [], []
    for sample in samples:
        frame = fit_frame(sample.read(), card, dataset.has_aux)
        cells = predict_logits(network, frame).permute(1, 2, 0).cpu().numpy()
        truth, labels = resize(frame.labels, cells.shape[1::-1], nearest=True), cells.argmax(2)
        if from_truth is not None and from_model is not None:
            truth, labels = from_truth[truth], from_model[labels]
        counted = (truth != NO_LABEL) & (labels >= has_background(dataset.classes))
        step = 1 + counted.sum() // _MOST_CELLS_A_FRAME
        logits.append(cells[counted][::step])
        right.append((labels == truth)[counted][::step])
    scores, hits = torch.from_numpy(np.concatenate(logits)), np.concatenate(right)
    if not hits.size:
        return card
    errors = [
        calibration_error((scores / t).softmax(1).amax(1).numpy(), hits) for t in _TEMPERATURES
    ]
    best = round(float(_TEMPERATURES[np.argmin(errors)]), 3)
    logger.info("At a temperature of %.2f, the calibration error is %.3f.", best, min(errors))
    return replace(card, confidence_temperature=best)
