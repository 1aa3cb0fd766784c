"""Replay and predict register and check their cameras as the node does."""

import numpy as np
import pytest

from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.rigs.rig_files import load_rig
from rgbt_seg_ros.sensors.image_files import read_labels, write_image
from rgbt_seg_ros.tools import predict
from support.bags import RGB, THERMAL, masks_in, stamp
from support.scenes import camera_info, mirrored, moved, tf_message, views


def record(path, frames, others=()):
    """The thermal camera has a narrower view."""
    with BagWriter(path) as bag:
        for topic, message in others:
            bag.write(topic, message, stamp(0))
        for index in range(frames):
            rgb, thermal = views(index)
            bag.write_image(RGB, rgb, stamp(index, 5), "camera")
            bag.write_image(THERMAL, moved(thermal, zoom=1.3), stamp(index, 5), "boson")
    return path


def test_latched_camera_info_and_tf_hold_for_a_later_window(replay, tmp_path):
    links = [("base", frame, (1, 0, 2), (-0.5, 0.5, -0.5, 0.5)) for frame in ("camera", "boson")]
    others = [
        ("/rgb/camera_info", camera_info("camera")),
        ("/thermal/camera_info", camera_info("boson", focal=390)),
        *(("/tf_static", tf_message(link)) for link in links),
    ]
    summary = replay(record(tmp_path / "bag", 12, others), "--start", 1).summary
    assert (summary["rig"], summary["pairs"], summary["faults"]) == ("camera_info", 7, {})
    assert "fused, rig: camera info" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_replay_calibrates_writes_the_rig_and_gives_the_same_masks_again(replay, tmp_path):
    bag = record(tmp_path / "bag", 26)
    summary = replay(bag).summary
    assert summary["rig"] == "images" and summary["pairs"] >= 3
    assert summary["faults"]["thermal_misaligned"] and summary["faults"]["calibrating"]
    rig = load_rig(tmp_path / "out/rig_found.yaml")
    np.testing.assert_allclose(rig.project(np.array([[259.5, 119.5]])), [[289.5, 119.5]], atol=0.5)
    replay(bag, out="again")
    np.testing.assert_equal(masks_in(tmp_path / "out/bag"), masks_in(tmp_path / "again/bag"))


@pytest.mark.parametrize("most_pixels", [1, 10**6])
def test_predict_leaves_out_an_image_that_does_not_agree(
    cli, hot_model, tmp_path, monkeypatch, most_pixels
):
    monkeypatch.setattr(predict, "_SMALL_PIXELS", most_pixels)
    rgb, thermal = views(0)[0], views(0)[1].copy()
    thermal[100:130, 50:60] += 9000
    for name, image in {"sound": thermal, "wrong": mirrored(thermal)}.items():
        write_image(tmp_path / f"rgb/{name}.png", rgb)
        write_image(tmp_path / f"thermal/{name}.png", image)
    folders = "--rgb", tmp_path / "rgb", "--thermal", tmp_path / "thermal"
    assert cli("predict", *folders, "--out", tmp_path / "out", *hot_model).returncode == 0
    assert read_labels(tmp_path / "out/labels/sound.png").any()
    assert not read_labels(tmp_path / "out/labels/wrong.png").any()
