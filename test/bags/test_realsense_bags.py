"""Bags written here in the dialect that the RealSense SDK's recorder uses."""

import cv2
import numpy as np
import pytest
from rosbags import rosbag1

from rgbt_seg_ros.bags import find_topic, open_bag
from rgbt_seg_ros.bags.channel import IMAGE, standard_types
from rgbt_seg_ros.bags.record import stored_image
from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.rigs.poses import rotation_matrix
from rgbt_seg_ros.sensors.messages import decode_depth, decode_rgb
from support.bags import stamp

COLOUR, DEPTH = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
ROS1 = standard_types(is_ros1=True)
PICTURE = np.full((12, 16, 3), (200, 100, 10), np.uint8)
UNITS = np.arange(192, dtype=np.uint16).reshape(12, 16) * 50
K = np.array([20.0, 0, 8, 0, 21, 6, 0, 0, 1])
ANGLE, SHIFT = 0.1, (0.015, 0.001, 0.002)


def make(kind, *fields):
    return ROS1.serialize_ros1(ROS1.types[kind](*fields), kind)


def viewer_bag(path, unit_m, trailer=True):
    types, stored = ROS1.types, []
    header = types["std_msgs/msg/Header"](0, types["builtin_interfaces/msg/Time"](0, 0), "")
    roi = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    for stream, angle, shift in ((COLOUR, ANGLE, SHIFT), (DEPTH, 0, (0, 0, 0))):
        lens = "Inverse Brown Conrady", np.full(5, 0.01), K, np.zeros(9), np.zeros(12)
        info = "sensor_msgs/msg/CameraInfo", header, 12, 16, *lens, 0, 0, roi
        turn = types["geometry_msgs/msg/Quaternion"](0, np.sin(angle / 2), 0, np.cos(angle / 2))
        pose = "geometry_msgs/msg/Transform", types["geometry_msgs/msg/Vector3"](*shift), turn
        stored += [(f"{stream}/info/camera_info", info[0], 1, make(*info))]
        stored += [(f"{stream}/tf/0", pose[0], 1, make(*pose))]
    option = "std_msgs/msg/Float32", 0.001 if trailer else unit_m
    stored += [("/device_0/sensor_0/option/Depth Units/value", option[0], 1, make(*option))]
    images = (COLOUR, PICTURE, "rgb8", 0), (DEPTH, UNITS, "mono16", unit_m)
    for index in range(4):
        for stream, pixels, encoding, unit in images:
            image = stored_image(pixels, stamp(index), "0", encoding)
            data = bytes(
                standard_types().cdr_to_ros1(standard_types().serialize_cdr(image, IMAGE), IMAGE)
            )
            data += np.float32(unit).tobytes() * trailer
            stored += [(f"{stream}/image/data", IMAGE, stamp(index), data)]
    with rosbag1.Writer(path) as writer:
        kinds = {topic: kind for topic, kind, *_ in stored}
        connections = {
            t: writer.add_connection(t, kind, typestore=ROS1) for t, kind in kinds.items()
        }
        for topic, _, log_time_ns, data in stored:
            writer.write(connections[topic], log_time_ns, data)
    return path


def messages(bag, topic, **window):
    return [record.message() for record in bag.records([topic], **window)]


@pytest.mark.parametrize("trailer", [True, False])
@pytest.mark.parametrize("unit_m", [0.001, 0.0001, 0.00025])
def test_depth_comes_in_ros_units(tmp_path, unit_m, trailer):
    with open_bag(viewer_bag(tmp_path / "a.bag", unit_m, trailer)) as bag:
        colour, depth = (messages(bag, find_topic(bag, role)) for role in ("rgb", "depth"))
        assert (bag.start_ns, len(colour), len(depth)) == (stamp(0), 4, 4)
    assert np.array_equal(decode_rgb(colour[0]), PICTURE)
    found = decode_depth(depth[0])
    depth_m = found / 1000 if found.dtype == np.uint16 else np.nan_to_num(found)
    np.testing.assert_allclose(depth_m, UNITS * unit_m, rtol=1e-6)


@pytest.mark.parametrize("copied", [False, True])
def test_its_calibration_reads_as_camera_info_and_tf(tmp_path, copied):
    path = viewer_bag(tmp_path / "a.bag", 0.001)
    if copied:
        with open_bag(path) as bag, BagWriter(path := tmp_path / "copy") as copy:
            for record in bag.records(list(bag.topics)):
                copy.copy(record)
    with open_bag(path) as bag:
        assert all(len(list(bag.records([t]))) == held.count for t, held in bag.topics.items())
        (tree,) = messages(bag, "/tf_static")
        poses = {pose.child_frame_id: pose for pose in tree.transforms}
        frames = [messages(bag, f"{s}/image/data")[0].header.frame_id for s in (COLOUR, DEPTH)]
        (info,) = messages(bag, f"{COLOUR}/image/camera_info")
    assert set(frames) == set(poses) and len({p.header.frame_id for p in poses.values()}) == 1
    assert (info.header.frame_id, info.distortion_model) == (frames[0], "plumb_bob")
    assert np.array_equal(info.k, K) and info.p[5] == 21 and info.r[0] == 1

    # The SDK moves a point from depth, its reference, into colour. TF must bring it back.
    point = np.array([0.3, -0.2, 2])
    in_colour = cv2.Rodrigues(np.array([0, ANGLE, 0]))[0] @ point + SHIFT
    q, t = poses[frames[0]].transform.rotation, poses[frames[0]].transform.translation
    back = rotation_matrix(np.array([q.x, q.y, q.z, q.w])) @ in_colour + (t.x, t.y, t.z)
    np.testing.assert_allclose(back, point)
