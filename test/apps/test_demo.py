import json
import re
import subprocess
import sys

import cv2
import pytest

from rgbt_seg_ros.apps.demo_pictures import write_pictures
from rgbt_seg_ros.consumers.scan import Scanner
from rgbt_seg_ros.consumers.scan_picture import FREE
from rgbt_seg_ros.consumers.view import View
from rgbt_seg_ros.demo.scene import CAMERA_POSE, CLASSES, street_camera, street_scene
from support.streams import CARD


def test_the_generated_street_is_repeatable_and_its_people_are_warm():
    frame, again, later = street_scene(3), street_scene(3), street_scene(3, time_s=0.1)
    assert (frame.rgb == again.rgb).all()
    assert (frame.labels != later.labels).any()
    people = frame.labels == CLASSES.index("person")
    assert frame.aux[people].mean() > frame.aux[~people].mean() + 80


def test_the_picture_has_the_scan_beside_the_overlay(tmp_path):
    frame = street_scene()
    scan = Scanner(View(street_camera(), CAMERA_POSE), CLASSES)(frame.labels, frame.labels | 255)
    write_pictures(tmp_path, [frame], {0: frame.rgb}, {0: scan}, CARD, 30)
    above = cv2.imread(str(tmp_path / "demo.jpg"))[:, 1920:, ::-1]
    assert above.shape == (480, 480, 3) and above[360, 240] == pytest.approx(FREE, abs=8)


@pytest.mark.slow
def test_the_demo_scores_as_evaluate_does_and_writes_what_it_saw(generated_dataset, cli, tmp_path):
    pytest.importorskip("rclpy")
    words = ["demo", "--data", generated_dataset, "--out", tmp_path, "--rate", "4"]
    printed = subprocess.check_output([sys.executable, "-m", "rgbt_seg_ros", *words], text=True)
    assert "Masks: 4 of 4, 0 lost" in printed
    offline = json.loads(cli("evaluate", "--data", generated_dataset, "--json").stdout)
    # The node's thermal gain glides from frame to frame, where `evaluate` measures each one alone.
    assert float(re.search(r"mIoU: (.*)", printed)[1]) == pytest.approx(offline["miou"], abs=1.5)
    assert cv2.imread(str(tmp_path / "demo.jpg")).shape == (480, 1920, 3)
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 4
    assert "already exists" in cli(*words).stderr
