"""The run-length mask, and the rule that keeps Autoware from deleting a person's lidar points."""

import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rgbt_seg_ros.consumers.autoware import AutowareMap, run_lengths
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.demo import scene
from support.streams import CLASSES

UNKNOWN, PERSON, VEHICLE, BIKE, ROAD = 0, 6, 7, 8, 9
LABELS = np.array([[0, 1, 2, 3, 3, 255]], np.uint8)
CONFIDENCE = np.array([[255, 10, 10, 230, 229, 0]], np.uint8)


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 6, 255]))
)
def test_runs_decode_to_the_mask(ids):
    runs = list(struct.iter_unpack("<Bi", run_lengths(ids)))
    assert [label for label, length in runs for _ in range(length)] == ids.ravel().tolist()


def test_runs_cross_row_ends():
    assert run_lengths(np.full((1080, 1920), 9, np.uint8)) == struct.pack("<Bi", 9, 1920 * 1080)


@pytest.mark.parametrize(
    ("entries", "fused", "roads"),
    [
        ([], True, [UNKNOWN, UNKNOWN]),
        (["road: ROAD"], True, [ROAD, UNKNOWN]),
        (["road: road"], False, [UNKNOWN, UNKNOWN]),
    ],
)
def test_a_deletable_class_goes_out_only_if_mapped_fused_and_sure(entries, fused, roads):
    ids = AutowareMap(CLASSES, entries, 0.9).ids(LABELS, CONFIDENCE, fused)
    assert ids[0].tolist() == [UNKNOWN, VEHICLE, PERSON, *roads, 255]


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (["road"], "'car: vehicle' entries"),
        (["raod: road"], "Did you mean 'road'"),
        (["car: vehicel"], "Did you mean 'vehicle'"),
        (["car: vehicle", "car: wall"], "both vehicle and wall"),
    ],
)
def test_a_wrong_map_is_refused(entries, words):
    with pytest.raises(UserError, match=words):
        AutowareMap(CLASSES, entries, 0.9)


def test_with_no_config_nothing_deletable_is_sent():
    labels = np.arange(len(scene.CLASSES), dtype=np.uint8)[None]
    ids = AutowareMap(scene.CLASSES, (), 0.9).ids(labels, np.full_like(labels, 255), True)
    assert set(ids.ravel().tolist()) == {UNKNOWN, PERSON, VEHICLE, BIKE}


@pytest.mark.parametrize("scale", [1, 2.25])
def test_nothing_close_to_a_person_is_deletable(scale):
    labels = np.full((480, 640), CLASSES.index("road"), np.uint8)
    labels[200:260, 300:320] = CLASSES.index("person")
    labels = cv2.resize(labels, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    ids = AutowareMap(CLASSES, ["road: road"], 0.9).ids(labels, np.full_like(labels, 255), True)
    rows, columns = np.nonzero(ids != ROAD)
    kept = np.array([rows.min(), rows.max(), columns.min(), columns.max()]) / scale
    assert kept == pytest.approx([190, 270, 290, 330], abs=2.5)
    assert ((ids == PERSON) == (labels == CLASSES.index("person"))).all()
