"""What export refuses, and what it stores."""

import numpy as np
import pytest

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.export.portability import check_portable
from rgbt_seg_ros.models.graph import metadata, set_metadata
from rgbt_seg_ros.models.guard import GRID, GUARD_KEY, Guard, enlarge, resample, stored_guard
from rgbt_seg_ros.models.model import load_model, shipped_models
from support.backends import CARD, exact_runner, frames, raw_graph

REFUSED = {
    "uint8 can only": "a = Cast<to=2>(features) b = Abs(a) middle = Cast<to=1>(b)",
    "uint16 tensors": "a = Cast<to=4>(features) b = Abs(a) middle = Cast<to=1>(b)",
    "has this operator": "middle = Hardmax<axis=1>(features)",
    "dilated": "middle = MaxPool<kernel_shape=[3,3], dilations=[2,2], pads=[2,2,2,2]>(features)",
    "ellipsis": 'middle = Einsum<equation="...i,...i->...i">(features, features)',
    "not standard ONNX": "middle = Invented(features)",
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_graph_that_some_tensorrt_would_not_take_is_refused(why):
    with pytest.raises(UserError, match=why):
        finish_model(raw_graph(REFUSED[why]), CARD, [])


def test_an_antialiased_resize_which_8_6_would_misread_is_refused():
    resize = 'middle = Resize<mode="linear", antialias=1>(features, , , as_image)'
    with pytest.raises(UserError, match=r"(?s)opset 18.*antialiased"):
        check_portable(raw_graph(resize, opset=18))


def test_a_free_input_size_is_refused():
    graph = raw_graph("middle = Neg(features)")
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "height"
    with pytest.raises(UserError, match="rgb must have a fixed size"):
        finish_model(graph, CARD, [])


def test_finishing_keeps_the_results_and_stores_nothing_of_the_frames_in_the_guard():
    raw = raw_graph()
    calibrated, plain = finish_model(raw, CARD, frames()), finish_model(raw, CARD, [])
    assert raw == raw_graph()
    assert all(map(np.array_equal, stored_guard(calibrated).frame, stored_guard(plain).frame))
    assert stored_guard(plain).fault(exact_runner(raw), "fp32") is None


def test_the_guard_is_no_picture_that_sound_int8_fails_on(monkeypatch):
    bright = np.random.default_rng(0).integers(1, 256, (6, 8, 4), np.uint8)
    pictures = [resample(each, GRID) for each in (bright, bright // 4)]
    monkeypatch.setattr("rgbt_seg_ros.export.guard._candidates", lambda: iter(pictures))
    raw = raw_graph("middle = Abs(features)")
    dark = enlarge(pictures[1], raw)
    assert stored_guard(finish_model(raw, CARD, [])).frame[0].max() > 64
    assert np.array_equal(stored_guard(finish_model(raw, CARD, [dark])).frame[0], dark[0])


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_guard_is_small_and_catches_the_known_failures(name):
    graph = load_model(name).graph()
    check_portable(graph)
    assert sum(map(len, metadata(graph).values())) < 0.03 * graph.ByteSize()
    guard, run = stored_guard(graph), exact_runner(graph)
    labels, confidence = run(*guard.frame)
    commonest = np.full_like(labels, np.bincount(labels.ravel()).argmax())
    assert guard.fault(lambda *_: (labels, confidence), "fp32") is None
    assert "labels" in guard.fault(lambda *_: (commonest, confidence), "int8")
    assert "confidence" in guard.fault(lambda *_: (labels, 0 * confidence), "int8")
    assert guard.fault(lambda rgb, aux: run(rgb, 0 * aux), "fp16")
    assert guard.fault(lambda rgb, aux: run(0 * rgb, 0 * aux), "int8")


@pytest.mark.parametrize("keep", [0, 5, 400])
def test_a_damaged_guard_gives_one_message(keep):
    graph = finish_model(raw_graph(), CARD, [])
    set_metadata(graph, GUARD_KEY, metadata(graph)[GUARD_KEY][:keep])
    with pytest.raises(UserError, match="missing or damaged"):
        stored_guard(graph)


def test_the_guard_lets_confidence_waver_only_near_ties():
    labels = np.zeros((60, 80), np.uint8)
    confidence = np.full_like(labels, 240)
    confidence[:25] = 100
    guard = Guard((labels, labels), labels, confidence)
    near_ties, elsewhere = (np.where(confidence == each, 160, confidence) for each in (100, 240))
    assert guard.fault(lambda *_: (labels, near_ties), "int8") is None
    assert "confidence" in guard.fault(lambda *_: (labels, near_ties), "fp16")
    assert "confidence" in guard.fault(lambda *_: (labels, elsewhere), "int8")
