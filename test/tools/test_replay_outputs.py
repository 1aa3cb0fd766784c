"""`replay --keep`: the node's outputs, and the faults that say why one is missing."""

import numpy as np
import pytest

from rgbt_seg_ros.bags import open_bag
from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.consumers.points import POINT
from rgbt_seg_ros.sensors.image_files import write_image
from rgbt_seg_ros.sensors.messages import decode_labels, stamp_ns_of
from rgbt_seg_ros.stream.outputs import TOPICS
from support.bags import RGB, THERMAL, record, stamp, truth_picture, walk
from support.scenes import camera_info, tf_message
from support.streams import (
    CARD,
    CLASSES,
    PERSON,
    rgb_picture,
    thermal_picture,
    write_hot_spot_model,
)

ROAD = CLASSES.index("road")
LEVEL, SKYWARD = (-0.5, 0.5, -0.5, 0.5), (0, 0, 0, 1)
INFO = "/rgb/camera_info", camera_info("camera", 100, (160, 120))
STANDING = (75, 50, 10, 30)
"""Its feet are 20 pixels under the horizon: 5 m from a camera that is 1 m up."""


def pose(turn=LEVEL):
    return "/tf_static", tf_message(("base_link", "camera", (0, 0, 1), turn))


@pytest.fixture(scope="module")
def hot_model(tmp_path_factory):
    """Here, whatever the test double does not call a person is road."""
    model = write_hot_spot_model(tmp_path_factory.mktemp("model") / "road.onnx", ROAD)
    return "--model", model, "--backend", "onnxruntime"


@pytest.fixture
def drive(replay, tmp_path):
    def run(*geometry, keep=("/segmentation/*",), settings=""):
        with BagWriter(tmp_path / "bag") as bag:
            for topic, message in geometry:
                bag.write(topic, message, stamp(0))
            for index in range(3):
                bag.write_image(RGB, rgb_picture(index, person=STANDING), stamp(index))
                bag.write_image(THERMAL, thermal_picture(index, person=STANDING), stamp(index))
        (tmp_path / "a.yaml").write_text(f"/**: {{ros__parameters: {{max_age: 1, {settings}}}}}")
        words = [word for topic in keep for word in ("--keep", topic)]
        done = replay(tmp_path / "bag", "--config", tmp_path / "a.yaml", *words)
        if done.summary:
            with open_bag(tmp_path / "out/bag") as bag:
                done.last = {
                    r.topic.removeprefix("/segmentation/"): r.message()
                    for r in bag.records(list(bag.topics))
                }
        return done

    return run


def test_every_output_is_written_and_the_person_stops_the_scan(drive, tmp_path):
    done = drive(INFO, pose())
    assert done.last.keys() == {*TOPICS, "label_info"} and done.summary["faults"] == {}
    scan, cloud = done.last["scan"], done.last["points"]
    assert (scan.header.frame_id, stamp_ns_of(scan)) == ("base_link", stamp(2))
    assert scan.ranges[360] == pytest.approx(5, rel=0.03)
    assert np.isposinf(scan.ranges[400]) and np.isnan(scan.ranges[0])
    points = cloud.data.view(POINT)
    assert cloud.header == done.last["mask"].header
    assert np.median(points["z"][points["label"] == PERSON]) == pytest.approx(5, rel=0.03)
    assert np.array_equal(*(decode_labels(done.last[t]) for t in ("mask", "mask/compressed")))
    assert tuple(entry.class_name for entry in done.last["label_info"].class_map) == CLASSES
    assert "The scan from above" in (tmp_path / "out/report.html").read_text()


def test_the_ground_may_lie_below_the_base_frame(drive):
    scan = drive(INFO, pose(), settings="ground_height: -0.5").last["scan"]
    assert scan.ranges[360] == pytest.approx(7.5, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("geometry", "settings", "code", "words"),
    [
        ([pose()], "", "no_camera_info", "Publish camera_info"),
        ([INFO, pose()], "base_frame: chassis", "no_pose", "'camera' to 'chassis'"),
        ([INFO, pose(SKYWARD)], "", "no_ground", "optical frame"),
        ([INFO, pose()], "roi: [0, 0, 160, 40]", "blind_scan", "collision monitor"),
    ],
)
def test_a_fault_says_why_there_is_no_scan(drive, geometry, settings, code, words):
    done = drive(*geometry, settings=settings)
    assert "scan" not in done.last and done.summary["faults"] == {code: 3}
    assert words in done.summary["warnings"][-1]
    assert {v.key: v.value for v in done.last["status"].status[0].values}["faults"] == code


def test_an_output_that_nobody_wants_has_no_fault(drive):
    done = drive(keep=["*"])
    assert done.summary["faults"] == {} and done.last.keys() == {"mask", RGB, THERMAL}


def test_a_mistyped_drivable_class_is_refused(drive):
    assert "Did you mean 'road'" in drive(settings="drivable: [raod]").stderr


def test_one_pair_of_several_is_replayed_by_name(replay, tmp_path):
    front = walk(4, ("/front/rgb/image", "/front/thermal/image", None))
    rear = walk(2, ("/back/left", "/rear/thermal/image", None))
    bag = record(tmp_path / "bag", sorted([*front, *rear], key=lambda message: message[2]))
    config = tmp_path / "a.yaml"
    config.write_text("/**: {ros__parameters: {cameras: [front, rear], rear.rgb_topic: back/left}}")
    assert "Choose one with --camera" in replay(bag, "--config", config).stderr
    assert replay(bag, "--config", config, "--camera", "rear").summary["pairs"] == 2
    assert replay(bag, "--camera", "front", out="front").summary["pairs"] == 4


def test_labels_may_be_in_colour_and_one_class_alone_is_no_score(replay, tmp_path):
    bag = record(tmp_path / "bag", walk(2, (RGB, THERMAL, None)))
    colours = np.array(CARD.palette, np.uint8)
    write_image(
        tmp_path / f"colour/{stamp(1)}.png", colours[np.where(truth_picture(1), PERSON, ROAD)]
    )
    write_image(tmp_path / f"empty/{stamp(1)}.png", 0 * truth_picture(1))
    assert replay(bag, "--truth-dir", tmp_path / "colour").summary["miou"] == 100
    summary = replay(bag, "--truth-dir", tmp_path / "empty", out="again").summary
    assert "miou" not in summary and "only one class" in summary["warnings"][0]
