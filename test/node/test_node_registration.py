"""CameraInfo, TF and a second publisher, on real topics."""

import subprocess
from importlib.util import find_spec

import pytest

from rgbt_seg_ros.node.environment import NODE_COMMAND, child_environment
from support.node import OK, WARN
from support.scenes import camera_info, moved, views

# isort: split
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def publish_once(bench, topic, message):
    bench.ros.create_publisher(type(message), topic, LATCHED).publish(message)


@pytest.mark.parametrize("frame_id", ["camera", "boson"])
def test_camera_info_registers_the_cameras_and_a_second_publisher_is_ignored(
    bench, hot_spot, frame_id
):
    if frame_id == "boson":
        if not find_spec("tf2_msgs"):
            pytest.skip("tf2_msgs comes with a ROS install")
        from geometry_msgs.msg import TransformStamped
        from tf2_msgs.msg import TFMessage

        link = TransformStamped(child_frame_id="boson")
        link.header.frame_id = "camera"
        publish_once(bench, "/tf_static", TFMessage(transforms=[link]))
    for kind, frame, focal in (("rgb", "camera", 300), ("thermal", frame_id, 390)):
        info = CameraInfo(width=320, height=240, k=camera_info(frame, focal).k)
        info.header.frame_id = frame
        publish_once(bench, f"{kind}/camera_info", info)
    bench.start(**hot_spot)
    bench.camera("rgb/image", lambda i: views(i % 9)[0], hz=10)
    options = {"hz": 10, "frame_id": frame_id}
    bench.camera("thermal/image", lambda i: moved(views(i % 9)[1], zoom=1.3), **options)
    bench.masks_from("rgb+thermal")
    assert bench.diagnosis(OK)["rig"] == "camera_info"
    bench.camera("thermal/image", lambda i: views(i % 5)[1], **options)
    assert bench.diagnosis(WARN, "two publishers")["thermal_state"] == "live"


def test_a_depth_topic_selects_the_depth_model(bench):
    bench.start("-r", "depth/image:=stereo/image_raw", backend="onnxruntime")
    bench.until(lambda: "stereo/image_raw with 'indoor'" in bench.log)


@pytest.mark.slow
def test_a_read_only_home_gives_one_message(tmp_path):
    (tmp_path / "file").touch()
    variables = child_environment(ROS_HOME=str(tmp_path / "file"), ROS_LOG_DIR="")
    done = subprocess.run(NODE_COMMAND, env=variables, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "Point ROS_LOG_DIR" in done.stderr
    assert "Traceback" not in done.stderr
