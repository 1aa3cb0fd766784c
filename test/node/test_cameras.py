"""Several pairs in one node, and parameters that change while it runs."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

from rgbt_seg_ros.consumers.points import POINT
from rgbt_seg_ros.node.messages import values_of
from rgbt_seg_ros.rigs.rig_files import mapping_text
from rgbt_seg_ros.sensors.messages import decode_labels, stamp_ns_of
from support.node import ERROR, OK, open_bench, pixels_of, warm
from support.scenes import camera_info
from support.streams import CLASSES, rgb_picture, write_hot_spot_model

# isort: split
from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, LaserScan, PointCloud2

from rgbt_seg_ros.rigs.rig import Mapping

ROAD, HZ = CLASSES.index("road"), 10
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def wall(index):
    return (2000 + np.random.default_rng(index).integers(0, 4, (120, 160))).astype(np.uint16)


@pytest.fixture(scope="module")
def running(hot_spot, tmp_path_factory):
    """front and rear share a model, and rear's thermal camera is dead. room has depth."""
    path = tmp_path_factory.mktemp("depth") / "depth.onnx"
    write_hot_spot_model(path, ROAD, modality="depth", normalisation="log_depth")
    own = {"rear.roi": [0, 0, 80, 120], "room.model": path, "room.depth_topic": "stereo/image"}
    with open_bench() as bench:
        bench.start(**hot_spot, **own, cameras=["front", "rear", "room"], max_age=2)
        for pair in ("front", "rear", "room"):
            bench.camera(f"{pair}/rgb/image", rgb_picture, hz=HZ)
            bench.listen("mask", pair=pair)
        bench.camera("front/thermal/image", warm, hz=HZ)
        bench.camera("stereo/image", wall, hz=HZ)
        bench.until(lambda: all(bench.heard[f"{p}/mask"] for p in ("front", "rear", "room")))
        yield bench


def diagnosis(bench, pair, condition=lambda status: True):
    reports = bench.heard["diagnostics"]
    reports.clear()
    name = f"{bench.namespace}/segmentation_node: {pair}/segmentation"
    return bench.until(lambda: [r for r in reports if r.name == name and condition(r)])[-1]


def next_mask(bench, pair):
    masks = bench.heard[f"{pair}/mask"]
    masks.clear()
    return pixels_of(bench.until(lambda: len(masks) > 1 and masks)[-1])


def test_each_pair_has_its_own_settings_and_state_and_equal_models_load_once(running):
    assert values_of(diagnosis(running, "front", lambda s: s.level == OK))["camera"] == "front"
    assert "thermal_no_data" in values_of(diagnosis(running, "rear"))["faults"]
    assert next_mask(running, "rear")[0, -1] == 255 != next_mask(running, "front")[0, -1]
    assert running.log.count("Running on onnxruntime") == 2


def test_the_doctor_examines_every_pair(running, cli):
    words = "doctor", "--json", "--namespace", running.namespace, "--seconds", 1
    with ThreadPoolExecutor(1) as pool:
        visit = pool.submit(cli, *words)
        running.until(visit.done)
    report = json.loads(visit.result().stdout)
    assert report["heard"][5].startswith(f"room: depth: {running.namespace}/stereo/image, ")
    (problem,) = report["problems"]
    assert problem.startswith("rear: Nothing publishes") and "rear.thermal_topic:=" in problem


def test_the_cloud_and_the_scan_say_what_they_lack(running):
    clouds = running.listen("points", PointCloud2, pair="room")
    packed = running.listen("mask/compressed", CompressedImage, pair="room")
    assert "CameraInfo" in diagnosis(running, "room", lambda s: s.level == ERROR).message
    info = CameraInfo(width=160, height=120, k=camera_info("camera", 100, (160, 120)).k)
    running.ros.create_publisher(CameraInfo, "room/rgb/camera_info", LATCHED).publish(info)
    points = np.frombuffer(running.until(lambda: clouds)[-1].data, POINT)
    np.testing.assert_allclose(points["z"], 2, atol=0.01)
    assert decode_labels(running.until(lambda: packed)[-1]).shape == (120, 160)
    scans = running.listen("scan", LaserScan, pair="room")
    diagnosis(running, "room", lambda status: values_of(status)["faults"] == "no_pose")
    assert not scans
    if find_spec("tf2_msgs"):
        from geometry_msgs.msg import Quaternion, TransformStamped
        from tf2_msgs.msg import TFMessage

        link = TransformStamped(child_frame_id="camera")
        link.header.frame_id, link.transform.translation.z = "base_link", 0.5
        link.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
        publisher = running.ros.create_publisher(TFMessage, "/tf_static", LATCHED)
        publisher.publish(TFMessage(transforms=[link]))
        assert 0 < running.until(lambda: scans)[-1].ranges[360] <= 2.01


def test_a_bad_value_is_refused_and_changes_nothing(running, tmp_path):
    (tmp_path / "wide.yaml").write_text(mapping_text(Mapping((160, 60), (160, 120), np.eye(3))))
    for name, value, words in [
        ("front.model", str(tmp_path / "missing.onnx"), "front: No model file"),
        ("front.rig", str(tmp_path / "wide.yaml"), "160x60"),
        ("front.roi", [0, 0, 900, 900], "reaches outside"),
        ("drivable", ["raod"], "Did you mean 'road'"),
        ("front.rgb_topic", "left camera", "cannot be a topic"),
    ]:
        assert words in running.set(name, value).reason
    assert (next_mask(running, "front") != 255).all()
    diagnosis(running, "front", lambda status: status.level == OK)


def test_a_model_a_rig_and_a_number_change_with_no_gap(running, tmp_path):
    model = write_hot_spot_model(tmp_path / "road.onnx", ROAD, name="road")
    (tmp_path / "rig.yaml").write_text(mapping_text(Mapping((160, 120), (160, 120), np.eye(3))))
    before = values_of(diagnosis(running, "front"))
    masks = running.heard["front/mask"]
    masks.clear()
    changes = {"front.model": str(model), "front.rig": str(tmp_path / "rig.yaml"), "max_age": 3.0}
    for name, value in changes.items():
        assert running.set(name, value).successful
    after = values_of(diagnosis(running, "front", lambda s: values_of(s)["rig"] == "file"))
    assert (after["model"], after["single_sensor"]) == ("road", before["single_sensor"])
    assert pixels_of(masks[-1])[0, 0] == ROAD != next_mask(running, "rear")[0, 0]
    # Only a starved machine loses a frame, and that is counted.
    missing = (np.diff([stamp_ns_of(mask) for mask in masks]) * HZ / 1e9).round() - 1
    assert missing.sum() <= int(values_of(diagnosis(running, "front"))["dropped"])
    shown = running.call("get_parameters", GetParameters, names=["rear.max_age"]).values
    assert shown[0].double_value == 3


def test_a_pair_can_be_moved_to_another_camera(running):
    assert running.set("rear.thermal_topic", "front/thermal/image").successful
    diagnosis(running, "rear", lambda status: status.level == OK)
