"""From messages to masks, through a real back end and with no ROS."""

import gc
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import yaml

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.faults import Code, Level
from rgbt_seg_ros.core.units import MS, SECOND
from rgbt_seg_ros.stream.pipeline import Pipeline, open_segmenter
from rgbt_seg_ros.stream.selector import Selector
from rgbt_seg_ros.stream.sensor_state import SensorState
from rgbt_seg_ros.stream.settings import Settings, load_settings
from support.streams import (
    PERSON,
    START_NS,
    message,
    rgb_picture,
    thermal_picture,
    ticks,
    write_hot_spot_model,
)

BOX = (40, 30, 10, 30)


class Run:
    """Feeds a pipeline at 30 Hz. A sensor is a function from the frame's index to its pixels."""

    def __init__(self, model, **settings):
        settings = Settings(model=str(model), backend="onnxruntime", threads=1, **settings)
        self.pipeline = Pipeline(settings, open_segmenter(settings))
        self.index = 0

    def play(self, frames, rgb=rgb_picture, aux=None, frame_id="camera", clock_ns=0):
        results = []
        for _ in range(frames):
            self.index += 1
            self.now_ns = START_NS + self.index * SECOND // 30
            for sensor, draw in (("rgb", rgb), ("aux", aux)):
                if not draw:
                    continue
                sent = message(draw(self.index), self.now_ns)
                if sensor == "aux":
                    sent = message(draw(self.index), self.now_ns + clock_ns, frame_id)
                pairs = self.pipeline.add(sensor, sent, self.now_ns)
                results += [r for pair in pairs if (r := self.pipeline.process(pair))]
        return results

    def codes(self):
        return [fault.code for fault in self.pipeline.snapshot(self.now_ns).faults]

    def says(self, level, words):
        problems = self.pipeline.snapshot(self.now_ns).faults
        return problems[0].level == level and words in " ".join(p.text for p in problems)


def warm(index):
    return thermal_picture(index, person=BOX)


def flat(level, shape=(120, 160), dtype=np.uint16):
    return lambda index: (level + np.random.default_rng(index).integers(0, 4, shape)).astype(dtype)


def modes(results):
    return ["+".join(sensors) for sensors, _ in groupby(result.sensors for result in results)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_hot_spot_model(tmp_path_factory.mktemp("model") / "hot.onnx")


def test_a_healthy_pair_gives_a_fused_mask_and_no_problem(model):
    run = Run(model)
    results = run.play(5, aux=warm)
    assert [r.status(r.arrival_ns + 2 * MS) for r in results] == 5 * [
        {"sensors": "rgb+thermal", "skew_ms": "0.00", "age_ms": "2.00", "faults": ""}
    ]
    assert results[-1].segmentation.labels[45, 45] == PERSON
    assert run.pipeline.snapshot(run.now_ns).faults == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (None, "has stopped"),
        (lambda _: warm(10), "is frozen"),
        (flat(7000), "is blank"),
        (lambda _: np.zeros((120, 160), np.uint16), "is blank"),
        (lambda i: rgb_picture(i, person=(0, 0, 80, 80)), "false-colour"),
    ],
)
def test_thermal_fails_and_comes_back(model, broken, cause):
    run = Run(model)
    before, during = run.play(10, aux=warm), run.play(15, aux=broken)
    assert modes(during) == ["rgb"]
    assert len(during) >= 13
    assert run.says(Level.WARN, cause)
    after = run.play(10, aux=warm)
    assert modes(before + during + after) == ["rgb+thermal", "rgb", "rgb+thermal"]
    assert run.codes() == ["intermittent"]
    run.play(120, aux=warm)
    assert run.pipeline.snapshot(run.now_ns).faults == []


@pytest.mark.parametrize("broken", [None, flat(2, (240, 320, 3), np.uint8)])
def test_without_rgb_masks_keep_its_geometry_and_take_the_corrected_stamp(model, broken):
    run = Run(model, time_offset=5.0)
    thermal = {"aux": warm, "frame_id": "boson", "clock_ns": -5 * SECOND}
    run.play(5, rgb=lambda index: rgb_picture(index, (320, 240)), **thermal)
    last = run.play(10, rgb=broken, **thermal)[-1]
    assert (last.sensors, last.frame_id, last.stamp_ns) == (("thermal",), "camera", run.now_ns)
    assert last.segmentation.labels.shape == (240, 320)
    assert last.segmentation.labels[90, 90] == PERSON


def test_nothing_comes_out_before_the_rgb_geometry_is_known(model):
    run = Run(model)
    assert run.play(20, rgb=None, aux=warm) == []
    assert run.says(Level.ERROR, "geometry")


@pytest.mark.parametrize(("gain", "lift", "word"), [(0.25, -13, "dark"), (1, 145, "saturated")])
def test_badly_exposed_rgb_is_an_error_only_when_it_is_alone(model, gain, lift, word):
    def exposed(index):
        return np.clip(rgb_picture(index) * float(gain) + lift, 0, 255).astype(np.uint8)

    run = Run(model)
    assert run.play(5, exposed, warm)[-1].level == Level.OK
    assert run.play(10, exposed)[-1].level == Level.ERROR
    assert run.says(Level.ERROR, word)


def test_masks_follow_an_rgb_camera_that_changes_size_and_is_then_late(model):
    run = Run(model)
    run.play(10, aux=warm)
    results = run.play(30, lambda index: rgb_picture(index, (320, 240)), warm, clock_ns=400 * MS)
    assert (results[-1].sensors, results[-1].segmentation.labels.shape) == (
        ("thermal",),
        (240, 320),
    )
    assert "rgb_late" in results[-1].status(0)["faults"]
    results = run.play(30, lambda index: rgb_picture(index, (320, 180)), warm, clock_ns=400 * MS)
    assert (results[-1].sensors, results[-1].segmentation.labels.shape) == (("rgb",), (180, 320))
    assert "no_masks" not in run.codes()


@pytest.mark.slow
def test_a_sensor_that_drops_out_now_and_then_is_never_reported_as_well(model):
    run = Run(model)
    run.play(75, aux=warm)
    for _ in range(3):
        run.play(15)
        assert run.play(75, aux=warm)[-1].fused and run.codes() == ["intermittent"]


def test_the_docs_list_every_code_and_state():
    docs = Path(__file__).parents[2] / "docs"
    assert all(f"{code.name.lower()}`" in (docs / "faults.md").read_text() for code in Code)
    assert all(f"`{state.value}`" in (docs / "streams.md").read_text() for state in SensorState)


def test_two_blank_sensors_give_no_mask_and_recover(model):
    run = Run(model)
    assert run.play(10, flat(2, (120, 160, 3), np.uint8), flat(7000)) == []
    assert run.says(Level.ERROR, "Both sensors are gone")
    assert run.play(10, aux=warm)[-1].fused


def test_two_stopped_sensors_are_an_error(model):
    run = Run(model)
    run.play(5, aux=warm)
    run.play(15, rgb=None)
    assert run.codes() == ["bursts"]
    run.play(16, rgb=None)
    assert run.says(Level.ERROR, "Both sensors are gone")


def test_a_model_that_needs_both_sensors_stays_silent_and_says_so(tmp_path):
    run = Run(write_hot_spot_model(tmp_path / "both.onnx", single_sensor=False))
    assert len(run.play(5, aux=warm)) == 5
    assert run.play(15) == []
    assert run.says(Level.ERROR, "not trained for one sensor")


def test_another_clock_is_measured(model):
    run = Run(model)
    assert modes(run.play(20, aux=warm, clock_ns=-37 * SECOND)) == ["rgb"]
    assert run.says(Level.WARN, "set time_offset to 37.000")


def test_with_no_stamps_at_all_rgb_carries_on(model):
    run, results = Run(model), []
    for index, now_ns in enumerate(ticks(30, 1)):
        run.now_ns = now_ns
        for sensor, pixels in (("rgb", rgb_picture(index)), ("aux", warm(index))):
            pairs = run.pipeline.add(sensor, message(pixels, 0), run.now_ns)
            results += map(run.pipeline.process, pairs)
    assert modes(results[-15:]) == ["rgb"]
    assert run.says(Level.WARN, "zero or constant stamps")


def test_different_aspects_are_never_fused(model):
    run = Run(model)
    assert modes(run.play(5, aux=lambda index: thermal_picture(index, (160, 128)))) == ["rgb"]
    assert run.says(Level.ERROR, "rig file")


def test_different_frame_ids_are_not_fused_on_trust_unless_declared_aligned(model):
    run, declared = Run(model), Run(model, aligned=True)
    assert modes(run.play(3, aux=warm, frame_id="boson")) == ["rgb"]
    assert run.codes() == ["thermal_unconfirmed", "one_sensor", "calibrating"]
    assert modes(declared.play(3, aux=warm, frame_id="boson")) == ["rgb+thermal"]
    assert declared.codes() == []


def test_truncated_messages_are_counted_and_logged_once_and_their_stamps_ignored(
    model, monkeypatch
):
    logged = []
    monkeypatch.setattr("logging.Logger.warning", lambda _, *words: logged.append(words))
    run = Run(model)
    run.play(5, aux=warm)
    for length in (0, 100, 5000):
        cut = message(warm(0), 0)
        cut.data = cut.data[:length]
        assert run.pipeline.add("aux", cut, run.now_ns) == []
    assert [result.fused for result in run.play(5, aux=warm)] == 5 * [True]
    assert (run.pipeline.snapshot(run.now_ns).skipped, len(logged)) == (3, 1)


def test_frames_that_make_no_mask_are_not_decoded(model, monkeypatch):
    decoded = []
    monkeypatch.setattr(
        "rgbt_seg_ros.stream.decoder.decode_rgb", lambda *_: decoded.append(1) or rgb_picture(0)
    )
    run = Run(model)
    results = [r for _ in range(10) for r in run.play(1, aux=warm) + run.play(2)]
    assert len(decoded) == len(results) == 10


@pytest.mark.slow
def test_pairing_holds_no_more_memory_after_50_000_frames():
    selector, blocks = Selector(Settings()), []
    for index, stamp_ns in enumerate(ticks(30, 25_000 / 30)):
        sent = message(np.array([[index]]), stamp_ns)
        selector.add("rgb", sent, stamp_ns)
        selector.add("aux", sent, stamp_ns)
        if index in (1000, 24_999):
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 100


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters: {max_age: 1, use_sim_time: false}",
        "front:\n  segmentation_node:\n    ros__parameters: {max_age: 1e0}",
        "/**: {ros__parameters: {max_age: 2}}\nsegmentation_node: {ros__parameters: {max_age: 1}}",
        "lidar: {ros__parameters: {rpm: 2}}\nsegmentation_node: {ros__parameters: {max_age: 1}}",
    ],
)
def test_settings_are_read_from_a_ros_parameter_file(tmp_path, text):
    (tmp_path / "node.yaml").write_text(text)
    assert load_settings(tmp_path / "node.yaml") == Settings(max_age=1.0)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"max_ag": 1}, "Did you mean 'max_age'"),
        ({"max_age": -1}, "max_age must be from"),
        ({"max_age": float("nan")}, "max_age must be from"),
        ({"aligned": "yes"}, "true or false"),
        ({"sync": "aproximate"}, "Did you mean 'approximate'"),
        ({"roi": [1, 2]}, "x, y, width, height"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, parameters, words):
    (tmp_path / "node.yaml").write_text(yaml.dump({"/**": {"ros__parameters": parameters}}))
    with pytest.raises(UserError, match=words):
        load_settings(tmp_path / "node.yaml")
