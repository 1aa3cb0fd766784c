"""The node as a ROS citizen: topics, QoS, parameters, lifecycle and exit codes."""

import signal
import sys
from dataclasses import fields
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.core.units import SECOND
from rgbt_seg_ros.node.messages import header, jpeg_message, values_of
from rgbt_seg_ros.sensors.messages import decode_rgb, stamp_ns_of
from rgbt_seg_ros.stream.settings import NAMES, Settings
from support.node import ERROR, OK, WARN, open_bench, pixels_of, warm
from support.streams import CARD, CLASSES, PERSON, START_NS, rgb_picture

# isort: split
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage


@pytest.fixture(scope="module")
def running(hot_spot):
    with open_bench() as opened:
        opened.start(**hot_spot, use_sim_time=True, max_age=1).both_cameras()
        opened.masks_from("rgb+thermal")
        yield opened


def test_every_output_has_the_rgb_header_and_size(running):
    topics = ("confidence", "color", "overlay", "registration", "autoware_mask")
    heard = {topic: running.listen(topic) for topic in topics}
    heard["jpeg"] = running.listen("overlay/compressed", CompressedImage)
    running.until(lambda: all(heard.values()))
    mask = running.masks_from("rgb+thermal")[-1]

    def same_frame(topic):
        return running.until(lambda: [m for m in heard[topic] if m.header == mask.header])[0]

    stamps = {START_NS + int(index * SECOND / 30) for index in range(running.cameras[0].index)}
    assert stamp_ns_of(mask) in stamps
    assert (mask.header.frame_id, mask.encoding, mask.step) == ("camera", "mono8", 160)
    assert pixels_of(mask)[45, 45] == PERSON
    assert pixels_of(same_frame("confidence"))[45, 45] == 240
    assert tuple(pixels_of(same_frame("color"))[45, 45]) == CARD.palette[PERSON]
    assert pixels_of(same_frame("registration")).shape == (120, 160, 3)
    overlay = pixels_of(same_frame("overlay"))
    assert cv2.absdiff(decode_rgb(same_frame("jpeg")), overlay).mean() < 2
    runs = np.frombuffer(same_frame("autoware_mask").data, "u1,<i4")
    assert (np.repeat(runs["f0"], runs["f1"]) == 6 * (pixels_of(mask).ravel() == PERSON)).all()


def test_diagnostics_give_the_figures_while_sim_time_stands_still(running):
    values = running.diagnosis(OK)
    assert values["backend"] == "onnxruntime"
    assert values["thermal_topic"] == f"{running.namespace}/thermal/image"
    for key in ("rgb_rate_hz", "thermal_rate_hz", "mask_rate_hz", "pairs", "latency_p99_ms"):
        assert float(values[key]) > 0
    assert values.keys() >= {"skew_p50_ms", "dropped", "skipped", "unpaired"}
    status = values_of(running.heard["status"][-1].status[0])
    assert status.keys() == {"sensors", "skew_ms", "age_ms", "faults"}


@pytest.mark.skipif(bool(find_spec("vision_msgs")), reason="vision_msgs is installed")
def test_the_absence_of_vision_msgs_is_logged_once(running):
    assert running.log.count("vision_msgs is not installed") == 1


def test_label_info_is_latched(running):
    LabelInfo = pytest.importorskip("vision_msgs.msg").LabelInfo
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    heard = running.listen("label_info", LabelInfo, latched)
    classes = running.until(lambda: heard)[0].class_map
    assert [(entry.class_id, entry.class_name) for entry in classes] == list(enumerate(CLASSES))


def test_parameters_are_typed_and_described(running):
    described = running.call("describe_parameters", DescribeParameters, names=list(NAMES))
    for setting, descriptor in zip(fields(Settings), described.descriptors, strict=True):
        assert descriptor.description == setting.metadata["text"] or setting.name == "use_sim_time"
        assert descriptor.type and not descriptor.dynamic_typing
    assert "clean up first" in running.set("cameras", ["front"]).reason
    assert "person -> person" in running.log


def test_an_impossible_transition_is_refused(running):
    assert not running.transition("activate")
    running.masks_from("rgb+thermal")


def test_a_second_rig_has_its_own_masks_and_diagnostics(running, bench, hot_spot):
    bench.start(**hot_spot, max_agee=1).camera("rgb/image", rgb_picture)
    bench.masks_from("rgb")
    bench.diagnosis(WARN, f"Nothing publishes {bench.namespace}/thermal/image")
    bench.diagnosis(WARN, "Did you mean 'max_age'")
    running.diagnosis(OK)


def test_the_shipped_model_gives_the_segmenters_mask_and_ctrl_c_exits_0(bench):
    from rgbt_seg_ros.demo.scene import street_scene

    frame = street_scene(seed=1)
    bench.start(skip_repeats=False)
    bench.camera("rgb/image", lambda _: frame.rgb, hz=10)
    bench.camera("thermal/image", lambda _: frame.aux, hz=10)
    mask = bench.masks_from("rgb+thermal")[-1]
    with Segmenter() as segment:
        assert (pixels_of(mask) == segment(frame.rgb, frame.aux).labels).mean() > 0.999
    bench.process.send_signal(signal.SIGINT)
    assert bench.exit_code() == 0
    assert "Traceback" not in bench.log


def test_it_follows_each_publishers_reliability_and_transport(bench, hot_spot):
    def reliability(topic):
        found = bench.ros.get_subscriptions_info_by_topic(f"{bench.namespace}/{topic}")
        return [subscription.qos_profile.reliability for subscription in found]

    bench.start("-r", "rgb/image:=left/image_raw", **hot_spot).diagnosis(ERROR, "has sent nothing")
    bench.camera(
        "left/image_raw/compressed",
        lambda index: jpeg_message(rgb_picture(index), header(0), 100),
        CompressedImage,
    )
    thermal = bench.camera("thermal/image", warm, qos=qos_profile_sensor_data)
    bench.masks_from("rgb+thermal")
    assert reliability("left/image_raw/compressed") == [ReliabilityPolicy.RELIABLE]
    assert reliability("thermal/image") == [ReliabilityPolicy.BEST_EFFORT]

    bench.cameras.remove(thermal)
    bench.ros.destroy_publisher(thermal.publisher)
    bench.camera("thermal/image", warm)
    bench.until(lambda: reliability("thermal/image") == [ReliabilityPolicy.RELIABLE])
    bench.masks_from("rgb+thermal")


def test_qos_overrides_win(bench, hot_spot):
    rgb, color = f"{bench.namespace}/rgb/image", f"{bench.namespace}/segmentation/color"
    overrides = {
        f"qos_overrides.{rgb}.subscription.reliability": "best_effort",
        f"qos_overrides.{color}.publisher.reliability": "best_effort",
    }
    bench.start(**hot_spot, **overrides).both_cameras()
    bench.masks_from("rgb+thermal")
    ends = bench.ros.get_subscriptions_info_by_topic(rgb)
    ends += bench.ros.get_publishers_info_by_topic(color)
    assert [end.qos_profile.reliability for end in ends] == 2 * [ReliabilityPolicy.BEST_EFFORT]


def test_the_lifecycle_takes_new_parameters_and_keeps_memory_flat(bench):
    bench.start(autostart=False, model="missing.onnx", skip_repeats=False).both_cameras()
    assert not bench.transition("configure")
    bench.diagnosis(ERROR, "No model file")
    assert "Did you mean 'nearest'" in bench.set("sync", "neerest").reason
    assert not bench.set("rgb_bit_depth", 40).successful
    assert bench.set("model", "street").successful
    assert bench.set("roi", [0, 0, 80, 120]).successful
    assert not bench.heard["mask"]

    memory_mb = []
    for cycle in range(5):
        assert cycle == 1 or bench.transition("configure")
        assert bench.transition("activate")
        assert (pixels_of(bench.masks_from("rgb+thermal", 1)[-1])[:, 80:] == 255).all()
        assert bench.transition("deactivate")
        assert cycle == 0 or bench.transition("cleanup")
        memory_mb.append(bench.memory_mb)
    assert memory_mb[-1] - memory_mb[1] < 10, memory_mb
    bench.until(lambda: not bench.cameras[0].publisher.get_subscription_count())


def test_an_engine_that_is_building_is_an_error_and_ctrl_c_does_not_wait_for_it(bench):
    slow_build = (
        "import time, rgbt_seg_ros.stream.engines as stream;"
        "from rgbt_seg_ros.node.main import main;"
        "stream.open_segmenter = lambda *_: time.sleep(999); main()"
    )
    bench.start(command=(sys.executable, "-c", slow_build)).diagnosis(ERROR, "building the engine")
    bench.process.send_signal(signal.SIGINT)
    assert bench.exit_code() == 0


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"model": __file__}, "is damaged"),
        ({"max_age": "soon"}, "max_age must be a number"),
        ({"qos_overrides./mask.publisher.reliability": "most"}, "QoS override"),
    ],
)
def test_a_mistake_gives_one_message_and_a_failing_exit(bench, parameters, words):
    assert bench.start("-r", "segmentation/mask:=/mask", **parameters).exit_code() == 1
    assert words in bench.log
    assert "Traceback" not in bench.log
