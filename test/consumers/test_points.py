"""The labelled cloud, and both outputs as messages."""

import struct

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from rgbt_seg_ros.consumers.points import POINT_FIELDS, CloudMaker
from rgbt_seg_ros.consumers.scan import Scanner
from rgbt_seg_ros.consumers.view import View
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.labels import default_palette
from rgbt_seg_ros.demo import scene
from rgbt_seg_ros.demo.scene import CLASSES
from support.worlds import LENSES, places, pose, render

PALETTE = default_palette(CLASSES)
VIEW = View(LENSES["rectified"], pose())
WALL = ("fence", (6, -1, 0), (6.1, 1, 1.8))


def of_class(cloud, view, name):
    return places(cloud, view.pose)[cloud.points["label"] == CLASSES.index(name)]


@pytest.mark.parametrize("with_depth", [False, True])
@pytest.mark.parametrize(("lens", "roll"), [("rectified", 0), ("barrel", 90), ("fisheye", 180)])
def test_ground_lies_flat_and_a_wall_stands_on_it(lens, roll, with_depth):
    view = View(LENSES[lens], pose(0.5, 0.2, 1, yaw=5, down=8, roll=roll), ground_height=-0.3)
    cloud = CloudMaker(view, CLASSES, PALETTE)(*render(view, WALL)[: 2 + with_depth])
    road, wall = of_class(cloud, view, "road"), of_class(cloud, view, "fence")
    assert len(road) + len(wall) == len(cloud.points) < 12_000
    assert road[:, 2] == pytest.approx(-0.3, abs=0.001)
    assert np.percentile(wall[:, 0], [5, 95]) == pytest.approx(6, rel=0.03)
    assert (wall[:, 2].min(), wall[:, 2].max()) == pytest.approx((-0.3, 1.5), abs=0.15)


def test_people_and_cars_stand_over_their_feet():
    view, errors = View(scene.street_camera(), scene.CAMERA_POSE), []
    maker = CloudMaker(view, CLASSES, PALETTE)
    for seed in range(6):
        labels = scene.street_scene(seed).labels
        cloud = maker(labels, labels)
        for name in ("person", "car"):
            truth = np.array([x for kind, x, _ in scene.street_layout(seed) if kind == name])
            ahead = of_class(cloud, view, name)[:, :1]
            errors += np.abs(ahead[ahead[:, 0] < 15] / truth - 1).min(axis=1).tolist()
    assert len(errors) > 500
    assert np.percentile(errors, 90) < 0.04


def test_what_stands_behind_something_else_has_no_range():
    frame = render(VIEW, ("fence", (4, -9, 0), (4.1, 9, 0.8)), ("building", (7, -2, 0), (8, 2, 5)))
    cloud = CloudMaker(VIEW, CLASSES, PALETTE)(*frame[:2])
    assert len(of_class(cloud, VIEW, "fence"))
    assert not len(of_class(cloud, VIEW, "building"))


def test_depth_needs_no_pose_and_leaves_out_holes_and_the_bonnet():
    labels, confidence, _ = render(VIEW)
    depth = np.full(labels.shape, 2000, np.uint16)
    depth[:, :100], depth[:, 100:158] = 0, 65535
    maker = CloudMaker(View(VIEW.camera, bonnet=0.5), CLASSES, PALETTE)
    points = maker(labels, confidence, depth).points
    assert points["z"] == pytest.approx(2)
    assert points["x"].min() >= 0 > points["y"].max()
    assert not len(maker(labels, confidence, depth * 0).points)
    with pytest.raises(UserError, match="pose"):
        maker(labels, confidence)


def test_the_fields_fill_the_messages_of_rosbags_and_rclpy():
    messages = pytest.importorskip("sensor_msgs.msg")
    from rclpy.serialization import deserialize_message

    labels, confidence, _ = render(VIEW, WALL)
    cloud = CloudMaker(VIEW, CLASSES, PALETTE)(labels, confidence - 5)
    scan = Scanner(VIEW, CLASSES)(labels, confidence)
    store = get_typestore(Stores.ROS2_JAZZY)
    header = store.types["std_msgs/msg/Header"](
        store.types["builtin_interfaces/msg/Time"](1, 0), ""
    )

    def through_a_bag(name, **fields):
        kind = f"sensor_msgs/msg/{name}"
        data = store.serialize_cdr(store.types[kind](header=header, **fields), kind)
        return deserialize_message(bytes(data), getattr(messages, name))

    read = through_a_bag("LaserScan", **scan.fields())
    np.testing.assert_array_equal(read.ranges, scan.ranges)
    assert read.angle_min + 719 * read.angle_increment == pytest.approx(read.angle_max)
    built = messages.LaserScan(
        **scan.fields() | {"ranges": scan.ranges.tolist(), "intensities": []}
    )
    assert built.range_max == pytest.approx(read.range_max)

    fields = [store.types["sensor_msgs/msg/PointField"](**field) for field in POINT_FIELDS]
    read = through_a_bag("PointCloud2", fields=fields, **cloud.fields())
    assert list(read.fields) == [messages.PointField(**field) for field in POINT_FIELDS]
    assert len(read.data) == read.row_step == read.width * read.point_step
    at = {field.name: field.offset for field in read.fields}
    blue, green, red = struct.unpack_from("BBB", read.data, at["rgb"])
    assert (red, green, blue) == PALETTE[read.data[at["label"]]] == PALETTE[CLASSES.index("road")]
    assert read.data[at["confidence"]] == 250
    assert struct.unpack_from("<f", read.data, at["y"]) == pytest.approx((1.2,))
