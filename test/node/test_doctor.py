"""`rgbt-seg doctor`: its conclusions from made-up streams, and then live on real topics."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rgbt_seg_ros.core.units import MS, SECOND
from rgbt_seg_ros.node.doctor import findings
from rgbt_seg_ros.stream.settings import Settings
from support.node import warm
from support.scenes import mirrored, views
from support.streams import message, rgb_picture, thermal_picture, ticks

# isort: split
from rclpy.qos import qos_profile_sensor_data


def rgb(index, stamp_ns):
    return message(rgb_picture(index), stamp_ns)


def thermal(index, stamp_ns):
    return message(warm(index), stamp_ns)


def twelve_bits(index, stamp_ns):
    return message(rgb_picture(index).astype(np.uint16) * 16, stamp_ns, encoding="rgb16")


def lossy(index, stamp_ns):
    return None if index % 3 == 2 else message(rgb_picture(index, (640, 480)), stamp_ns)


def examine(rgb=rgb, aux=thermal, **settings):
    examination = findings.Examination(Settings(**settings), "thermal")
    for sensor, heard in examination.heard.items():
        heard.topic, heard.has_publisher = f"/{sensor}", True
    for index, now_ns in enumerate(ticks(30, 1)):
        for sensor, make in (("rgb", rgb), ("aux", aux)):
            if sent := make(index, now_ns):
                examination.add(sensor, sent, now_ns)
    return [problem.text for problem in examination.faults([], now_ns)]


def test_healthy_cameras_give_no_finding():
    assert examine() == []
    assert examine(twelve_bits) == examine(twelve_bits, rgb_bit_depth=12) == []


@pytest.mark.parametrize(
    ("streams", "words"),
    [
        ({"aux": lambda i, t: thermal(i, t - 37 * SECOND)}, "set time_offset to 37.000"),
        ({"aux": lambda i, t: thermal(i, t - 100 * MS)}, "set time_offset to 0.100"),
        ({"aux": lambda i, t: thermal(i, 0)}, "zero or constant stamps"),
        ({"aux": lambda i, t: thermal(0, t)}, "is frozen"),
        ({"aux": lambda i, t: message(warm(i), t, encoding="y210")}, "'y210' is not supported"),
        ({"aux": lambda i, t: message(thermal_picture(i, (160, 128)), t)}, "Give a rig file"),
        ({"aux": lambda i, t: message(warm(i), t, "boson")}, "rgbt-seg calibrate"),
        ({"aux": lambda i, t: None}, "has a publisher, but no frame arrived"),
        ({"rgb": twelve_bits, "rgb_bit_depth": 10}, "holds 12-bit values"),
        ({"rgb": lossy}, "FASTRTPS_DEFAULT_PROFILES_FILE="),
    ],
)
def test_each_fault_is_named_once_with_its_fix(streams, words):
    (found,) = examine(**streams)
    assert words in found


def test_a_mirrored_camera_is_found_by_the_alignment_check():
    (found,) = examine(
        lambda i, t: message(views(i)[0], t), lambda i, t: message(mirrored(views(i)[1]), t)
    )
    assert "is mirrored" in found


def test_a_depth_topic_is_not_offered_as_thermal():
    examination = findings.Examination(Settings(), "thermal")
    topics = ["/camera/color/image_raw", "/camera/depth/image_rect_raw"]
    *_, fault = examination.faults(topics, 0)
    assert f"depth_topic:={topics[1]}" in fault.text and "thermal_topic" not in fault.text


def test_a_gpu_that_is_not_used_is_named(monkeypatch):
    """Test doubles stand in for the GPU and its libraries."""

    def found(backend):
        return " ".join(problem.text for problem in findings.gpu_faults(backend))

    def no_library():
        raise findings.GpuError("TensorRT is not installed.")

    monkeypatch.setattr(findings, "gpu_present", lambda: False)
    assert not found("openvino") and "no NVIDIA GPU" in found("tensorrt")
    monkeypatch.setattr(findings, "gpu_present", lambda: True)
    monkeypatch.setattr(findings, "Cuda", object)
    monkeypatch.setattr(findings, "load_library", object)
    assert not found("tensorrt") and "Set backend:=tensorrt" in found("openvino")
    monkeypatch.setattr(findings, "load_library", no_library)
    assert "TensorRT is not installed" in found("auto")


def consult(bench, cli, *words):
    with ThreadPoolExecutor(1) as pool:
        visit = pool.submit(cli, "doctor", "--json", "--namespace", bench.namespace, *words)
        bench.until(visit.done)
    return visit.result().returncode, json.loads(visit.result().stdout)


def test_a_missing_topic_lists_those_that_exist(bench, cli):
    bench.camera("rgb/image", rgb_picture, hz=10)
    bench.camera("boson/image_raw", warm, hz=10)
    code, report = consult(bench, cli, "--seconds", 1)
    assert code == 1
    assert f"{bench.namespace}/boson/image_raw" in report["problems"][-1]
    assert "thermal_topic:=" in report["problems"][-1]


def test_topics_and_settings_come_from_the_running_node_and_qos_is_checked(bench, cli, hot_spot):
    topic = f"{bench.namespace}/boson"
    pinned = {f"qos_overrides.{topic}.subscription.reliability": "reliable"}
    bench.start("-r", "thermal/image:=boson", **hot_spot, **pinned, time_offset=-9, max_age=2)
    bench.camera("rgb/image", rgb_picture, hz=5)
    bench.camera("boson", warm, qos=qos_profile_sensor_data, hz=5, clock_ns=9 * SECOND)
    bench.masks_from("rgb", 1)
    code, report = consult(bench, cli, "--seconds", 1.5)
    assert code == 1
    assert report["heard"][1].startswith(f"thermal: {topic}, ")
    (problem,) = report["problems"]
    assert problem.startswith(f"QoS mismatch on {topic}: segmentation_node gets nothing")


def test_a_malformed_topic_is_one_message(cli):
    assert "Invalid topic name" in cli("doctor", "--rgb-topic", "left camera").stderr
