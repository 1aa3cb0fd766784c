"""What a vehicle would make of the shipped model on real frames. `pytest -s` shows the figures."""

import cv2
import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.consumers.scan import Scanner
from rgbt_seg_ros.consumers.view import View
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.rigs.lens import Camera
from support.worlds import beam, pose

FOCAL, HORIZON, HEIGHT_M = 500, 225, 1.2
"""The set has no calibration, so its camera is assumed. The horizon is the row that makes the
people of the `val` split 1.7 m tall, at the median."""


@pytest.fixture(scope="module")
def segmenter(real_data):
    with Segmenter("street", threads=1) as opened:
        if "road" not in opened.card.classes:
            pytest.skip("The shipped street model has no road class")
        yield opened


@pytest.fixture(scope="module")
def streets(real_data, segmenter):
    """For each test frame, its segmentation and a mask of each labelled person and car."""
    dataset, frames = open_dataset(real_data / "street"), []
    for sample in dataset.samples("test"):
        frame, bodies = sample.read(), []
        for name in ("person", "car"):
            own = frame.labels == dataset.classes.index(name)
            count, parts = cv2.connectedComponents(own.view(np.uint8))
            bodies += [np.nonzero(parts == part) for part in range(1, count)]
        frames.append((segmenter(frame.rgb, frame.aux), bodies))
    return frames


def test_people_and_cars_stop_the_scan_and_the_road_stays_open(segmenter, streets):
    camera = Camera((640, 480), np.array([[FOCAL, 0, 319.5], [0, FOCAL, HORIZON], [0, 0, 1]]))
    scanner = Scanner(View(camera, pose(z=HEIGHT_M)), segmenter.card.classes)
    ratios, beams, out_of_range = [], [], 0
    for result, bodies in streets:
        ranges = scanner(result.labels, result.confidence).ranges
        beams += ranges[~np.isnan(ranges)].tolist()
        for rows, columns in (body for body in bodies if np.ptp(body[0]) + 1 >= 40):
            x = HEIGHT_M * FOCAL / max(rows.max() - HORIZON, 1e-3)
            y = x * (319.5 - columns[rows >= rows.max() - 2]) / FOCAL
            if (foot_m := np.hypot(x, y).min()) < scanner.range_max:
                ratios.append(np.fmin.reduce(ranges[beam(x, y)]) / foot_m)
            else:
                out_of_range += 1
    # Something nearer, such as a kerb, may stop the scan first.
    stopped, still_open = np.mean(np.array(ratios) <= 1.15), np.mean(np.array(beams) > 5)
    print(f"Of {len(ratios)} people and cars ({out_of_range} more are out of range),")
    print(f"{stopped:.1%} stop the scan by 1.15 times their foot's range,")
    print(f"{np.mean(np.abs(np.array(ratios) - 1) <= 0.15):.1%} within 15% of it either way.")
    print(f"{still_open:.1%} of bearings are open past 5 m.")
    assert stopped >= 0.95
    assert still_open >= 0.5
