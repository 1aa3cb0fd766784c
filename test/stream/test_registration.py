"""Choosing a rig, checking it against the images, and refusing what does not agree."""

import time
from itertools import groupby

import cv2
import numpy as np
import pytest

from rgbt_seg_ros.core.units import MS, SECOND
from rgbt_seg_ros.sensors.normalise import measure_gain
from rgbt_seg_ros.stream.camera_pair import CameraPair, Needs
from rgbt_seg_ros.stream.rig_finder import RigFinder
from rgbt_seg_ros.stream.rig_sources import RigSource
from rgbt_seg_ros.stream.settings import Settings
from support.scenes import SIZE, camera_info, mirrored, moved, room_m, tf_message, views
from support.streams import START_NS, message, rgb_picture


class Cameras:
    """`play` gives which sensors served, run by run."""

    def __init__(
        self, modality="thermal", hz=10, frame_id="camera", finder=None, name=None, **kept
    ):
        self.pair = CameraPair(Settings(**kept), Needs(modality), finder=finder, name=name)
        self.hz, self.frame_id, self.index = hz, frame_id, 0

    def play(self, frames, aux=lambda i: views(i)[1], rgb=lambda i: views(i)[0], late_ns=0):
        self.views = []
        for self.index in range(self.index + 1, self.index + 1 + frames):  # noqa: B020
            self.now_ns, pixels = START_NS + self.index * SECOND // self.hz, aux(self.index)
            encoding = {"uint8": "mono8", "uint16": "16UC1", "float32": "32FC1"}[pixels.dtype.name]
            self.send("rgb", message(rgb(self.index), self.now_ns))
            self.send("aux", message(pixels, self.now_ns + late_ns, self.frame_id, encoding))
        used = ("both" if v.rgb and v.aux else "rgb" if v.rgb else "aux" for v in self.views)
        return [name for name, _ in groupby(used)]

    def send(self, sensor, sent, sequence=0):
        pairs = self.pair.add(sensor, sent, self.now_ns, sequence)
        self.views += filter(None, map(self.pair.look, pairs))

    @property
    def seen(self):
        return self.pair.snapshot(self.now_ns)

    def says(self, code, words=""):
        return any(fault.code == code and words in fault.text for fault in self.seen.faults)


def noise(index, level=0, most=3):
    return level + np.random.default_rng(index).integers(0, most, (*SIZE[::-1], 3), np.uint8)


def shifted(index):
    return moved(views(index)[1], 14, -6)


def lamps_in_the_dark(index):
    picture = noise(index)
    for x in (60, 150, 260):
        cv2.circle(picture, (x, 100 + index % 9), 6, (255, 255, 255), cv2.FILLED)
    return cv2.GaussianBlur(picture, (0, 0), 2) + noise(index) // 2


@pytest.mark.parametrize(
    ("wrong", "code", "words"),
    [
        (lambda i: moved(views(i)[1], 8), "thermal_misaligned", "16 px off"),
        (lambda i: mirrored(views(i)[1]), "thermal_misaligned", "mirrored"),
        (lambda i: cv2.flip(views(i)[1], -1), "thermal_misaligned", "upside down"),
        (lambda i: moved(views(i)[1], zoom=1.2), "thermal_misaligned", "field of view"),
        (lambda i: views(100 - i % 3)[1], "thermal_misaligned", "does not show"),
        (lambda i: views(i)[0][..., 1].copy(), "thermal_wrong_stream", "RGB camera's picture"),
        (lambda i: (1000 * room_m(i)).astype(np.uint16), "thermal_wrong_stream", "depth_topic"),
    ],
)
def test_a_wrong_second_image_is_dropped_within_a_second_and_named(wrong, code, words):
    cameras = Cameras(aligned=True)
    assert cameras.play(3) == ["both"]
    assert cameras.play(10, wrong)[-1] == "rgb"
    assert cameras.says(code, words)


def test_darkness_keeps_the_last_verdict_and_a_mended_camera_comes_back():
    cameras = Cameras()
    assert cameras.play(3) == cameras.play(15, rgb=lamps_in_the_dark) == ["both"]
    assert cameras.play(10, shifted) == ["both", "rgb"]
    assert cameras.play(10, rgb=lamps_in_the_dark) == ["rgb"]
    assert cameras.play(5, shifted, rgb=noise) == []
    assert cameras.play(10) == ["rgb", "both"]


def test_cameras_that_nothing_relates_are_fused_only_once_they_agree():
    cameras = Cameras(frame_id="boson")
    assert cameras.play(5, rgb=lamps_in_the_dark) == ["rgb"]
    assert cameras.says("thermal_unconfirmed")
    assert cameras.play(2) == ["both"]


def test_camera_info_and_tf_give_the_rig_and_the_lens():
    cameras = Cameras(frame_id="boson")
    sources, level = cameras.pair.sources, (0, 0, 0, 1)
    sources.add_camera_info("rgb", camera_info("camera"), "/rgb/image")
    sources.add_camera_info("aux", camera_info("boson", focal=390), "/thermal/image")
    assert cameras.play(2, lambda i: moved(views(i)[1], zoom=1.3)) == ["rgb"]
    sources.add_transforms(tf_message(("camera", "boson", (0, 0, 0), level)))
    assert cameras.play(10, lambda i: moved(views(i)[1], zoom=1.3)) == ["both"]
    assert cameras.seen.rig is RigSource.CAMERA_INFO and cameras.views[-1].camera.size == SIZE
    assert cameras.play(20) == ["both", "rgb", "both"]
    assert cameras.says("rig_replaced", "CameraInfo")


@pytest.mark.slow
def test_the_node_calibrates_in_the_background_and_checks_the_saved_rig_next_time(tmp_path):
    given = tmp_path / "rig.yaml"
    text = "homography: [1, 0, 14, 0, 1, -6, 0, 0, 1]\nrgb_size: [320, 240]\naux_size: [320, 240]\n"
    given.write_text(text)
    first = Cameras(hz=5, finder=RigFinder(in_background=True), name=str(given), rig=str(given))
    assert first.play(22, shifted) == ["both", "rgb"] and first.says("calibrating")
    deadline = time.monotonic() + 45
    while first.play(1, lambda i: shifted(i % 22), lambda i: views(i % 22)[0]) != ["both"]:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert first.says("rig_replaced", "rig file") and given.read_text() == text
    found = first.views[-1].rig.project(np.array([[100.0, 100.0]]))
    np.testing.assert_allclose(found, [[114, 94]], atol=0.5)

    second = Cameras(name=str(given))
    assert second.play(5, shifted) == ["both"] and second.seen.rig is RigSource.SAVED
    assert second.play(20) == ["both", "rgb", "both"] and second.seen.rig is RigSource.SAME_VIEW


@pytest.mark.parametrize("late_ms", [-100, 0, 33, 67])
def test_wrong_stamps_are_measured_from_motion_and_corrected(late_ms):
    def shaken(camera):
        return lambda i: moved(views(0)[camera], 3 * np.sin(i / 2.3), 3 * np.sin(i * i / 90))

    cameras = Cameras(hz=30)
    cameras.play(48, shaken(1), shaken(0), late_ms * MS)
    assert cameras.seen.correction_ns == pytest.approx(-late_ms * MS, abs=16 * MS)
    assert cameras.says("clock_offset") == bool(late_ms)
    assert cameras.play(5, shaken(1), shaken(0), late_ms * MS) == ["both"]


@pytest.mark.parametrize(
    ("stored", "code"),
    [
        (lambda m: (10_000 * m).astype(np.uint16), "depth_out_of_range"),
        (lambda m: m + 12, "depth_out_of_range"),
        (lambda m: 10 / m, "depth_wrong_stream"),
        (lambda m: m * (noise(0, most=33)[..., 0] == 0), "depth_sparse"),
    ],
)
def test_depth_that_the_model_cannot_read_is_left_out(stored, code):
    cameras = Cameras("depth")
    assert cameras.play(4, lambda i: stored(room_m(i)), lambda i: rgb_picture(i, SIZE)) == ["rgb"]
    assert cameras.says(code)


def test_disparity_is_dropped_from_its_first_frame_and_an_upside_down_camera_is_not():
    def floor_m(index):
        return room_m(index)[SIZE[1] // 2 :].repeat(2, 0)

    cameras, rgb = Cameras("depth"), lambda i: rgb_picture(i, SIZE)
    assert cameras.play(12, floor_m, rgb) == ["both"]
    assert cameras.play(3, lambda i: 10 / floor_m(i), rgb) == ["rgb"]
    assert Cameras("depth").play(3, lambda i: floor_m(i)[::-1].copy(), rgb) == ["both"]


def test_noise_on_a_wall_is_no_motion_that_a_still_picture_would_have_missed():
    def wall_m(index):
        return np.random.default_rng(index).normal(2, 0.00025, SIZE[::-1]).astype(np.float32)

    assert Cameras("depth").play(8, wall_m, lambda i: rgb_picture(i, SIZE)) == ["both"]


def test_float_millimetres_are_converted():
    cameras = Cameras("depth")
    assert cameras.play(2, lambda i: 1000 * room_m(i), lambda i: rgb_picture(i, SIZE)) == ["both"]
    np.testing.assert_allclose(cameras.views[-1].aux.pixels, room_m(2), rtol=1e-5)


def test_scattered_holes_in_depth_are_filled():
    cameras, kept = Cameras("depth"), noise(0, most=2)[..., 0]
    assert cameras.play(2, lambda i: room_m(i) * kept, lambda i: rgb_picture(i, SIZE)) == ["both"]
    np.testing.assert_allclose(cameras.views[-1].aux.pixels, room_m(2), rtol=0.15)


def test_a_picture_under_a_running_counter_is_frozen_but_a_still_simulation_is_not():
    def counting(index):
        picture = views(0)[1].copy()
        picture[:2, :8] = 7000 + index
        return picture

    cameras = Cameras()
    assert cameras.play(6, counting, lambda i: views(0)[0] + noise(i)) == ["both", "rgb"]
    assert cameras.says("thermal_frozen")
    simulated = Cameras(use_sim_time=True)
    assert simulated.play(10, lambda _: views(0)[1], lambda _: views(0)[0]) == ["both"]
    assert simulated.play(5, lambda _: views(0)[1])[-1] == "rgb" and simulated.says(
        "thermal_frozen"
    )


@pytest.mark.parametrize(
    ("frame_id", "ahead_ns", "sequence"),
    [("other", 0, 0), ("camera", 60 * SECOND, 0), ("camera", 10 * MS, 500)],
)
def test_of_two_publishers_one_is_kept(frame_id, ahead_ns, sequence):
    cameras = Cameras(hz=30)
    for index in range(1, 25):
        cameras.now_ns = START_NS + index * SECOND // 30
        cameras.views = cameras.views if index > 12 else []
        cameras.send("rgb", message(views(index)[0], cameras.now_ns))
        cameras.send("aux", message(views(index)[1], cameras.now_ns), sequence and index)
        stray = message(views(0)[1] + index, cameras.now_ns + ahead_ns, frame_id)
        cameras.send("aux", stray, sequence and sequence + index)
    assert len(cameras.views) >= 12 and cameras.says("thermal_two_publishers")
    assert all(v.aux and v.pair.aux.stamp_ns == v.pair.rgb.stamp_ns for v in cameras.views[1:])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_the_bits_that_a_camera_fills_are_found(bits):
    cameras, rgb = Cameras(), views(1)[0]
    cameras.now_ns, cameras.views = START_NS, []
    cameras.send("rgb", message(rgb.astype(np.uint16) << bits - 8, START_NS, encoding="rgb16"))
    cameras.send("aux", message(views(1)[1], START_NS))
    np.testing.assert_allclose(cameras.views[0].rgb.pixels, rgb, atol=1)


def test_a_distant_person_is_not_blank_but_dead_pixels_are():
    plain = np.random.default_rng(0).normal(7000, 3, (512, 640)).astype(np.uint16)
    plain[100, 100:102] = plain[300, 7] = 16000
    assert measure_gain(plain).blank
    plain[250:258, 321:324] += 150
    assert not measure_gain(plain).blank
