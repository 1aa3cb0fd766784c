"""The shipped models on real test frames, as other cameras would deliver them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.datasets import Frame, open_dataset
from rgbt_seg_ros.evaluation.metrics import ConfusionMatrix

LOWEST_ROWS, MIDDLE_ROWS = slice(120, 480), slice(60, 420)
"""Both are 16:9. The middle ones leave out 96% of the only bump, and so are another test set."""
ACROSS_PRECISIONS = 1.0
"""The cards' scores are int8's, and other CPUs default to other precisions."""


def as_counts(frame):
    return replace(frame, aux=7000 + 6 * frame.aux.astype(np.uint16))


def wide(frame, rows):
    return Frame(*(plane[rows] for plane in (frame.rgb, frame.aux, frame.labels)))


def enlarged(frame):
    labels = cv2.resize(frame.labels, (1920, 1080), interpolation=cv2.INTER_NEAREST_EXACT)
    return Frame(*(cv2.resize(plane, (1920, 1080)) for plane in (frame.rgb, frame.aux)), labels)


def with_holes(frame, rng):
    """A fifth of the 40x40 patches hold no depth."""
    patches = rng.permutation(12 * 16).reshape(12, 16) >= 12 * 16 / 5
    return replace(frame, aux=frame.aux * np.kron(patches, np.ones((40, 40), bool)))


def scores(segment, frames):
    matrix = ConfusionMatrix(segment.card.classes)
    for frame in frames:
        result = segment(frame.rgb, **{segment.card.modality: frame.aux})
        matrix.add(frame.labels, result.labels)
    return matrix.scores()


def read_test_frames(root, aux_folder=None):
    return {sample.name: sample.read() for sample in open_dataset(root, aux_folder).samples("test")}


def test_street_holds_up_on_other_cameras(real_data):
    segment, frames = Segmenter("street"), read_test_frames(real_data / "street")

    def miou(changed):
        return scores(segment, changed).miou

    both = miou(frames.values())
    assert both == pytest.approx(segment.card.scores["test_miou"], abs=ACROSS_PRECISIONS)
    assert both >= 57
    assert miou(replace(frame, aux=None) for frame in frames.values()) >= 0.80 * both
    assert miou(replace(frame, rgb=None) for frame in frames.values()) >= 0.78 * both
    assert miou(map(as_counts, frames.values())) == pytest.approx(both, abs=1)
    assert miou(enlarged(wide(frame, LOWEST_ROWS)) for frame in frames.values()) >= both - 3
    same_rows = ConfusionMatrix(segment.card.classes)
    for frame in frames.values():
        same_rows.add(frame.labels[MIDDLE_ROWS], segment(frame.rgb, frame.aux).labels[MIDDLE_ROWS])
    middle = miou(enlarged(wide(frame, MIDDLE_ROWS)) for frame in frames.values())
    assert middle >= same_rows.scores().miou - 3
    original = read_test_frames(real_data / "street", "thermal_original")
    assert miou(original.values()) == pytest.approx(miou(map(frames.get, original)), abs=2)


def test_indoor_holds_up_with_holes_in_its_depth(real_data):
    segment, frames = Segmenter("indoor"), read_test_frames(real_data / "indoor").values()
    whole, rng = scores(segment, frames).miou, np.random.default_rng(0)
    assert whole == pytest.approx(segment.card.scores["test_miou"], abs=ACROSS_PRECISIONS)
    assert whole >= 34
    assert scores(segment, (with_holes(frame, rng) for frame in frames)).miou >= whole - 3
