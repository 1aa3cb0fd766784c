"""What a vehicle would make of the shipped model on real frames. `pytest -s` shows the figures."""

import cv2
import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.consumers.autoware import AUTOWARE_CLASSES, AutowareMap
from rgbt_seg_ros.consumers.scan import Scanner
from rgbt_seg_ros.consumers.view import View
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.node.environment import config_folder
from rgbt_seg_ros.rigs.lens import Camera
from rgbt_seg_ros.sensors.image_files import images_by_stem, read_rgb, read_thermal
from rgbt_seg_ros.stream.settings import load_settings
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
    """For each test frame, its segmentation and the pixels of each labelled person and car."""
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


def boxed_streets(folder, segmenter):
    """For each frame, its segmentation and the left, top, right and bottom of people and cars."""
    rgbs, thermals = (images_by_stem(folder / name) for name in ("rgb", "thermal"))
    for path in sorted(folder.glob("*boxes/*.txt")):
        result = segmenter(read_rgb(rgbs[path.stem]), read_thermal(thermals[path.stem]))
        rows = np.array(path.read_text().split(), float).reshape(-1, 5)
        centres, sizes = np.hsplit(rows[rows[:, 0] < 2, 1:], 2)
        corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)
        yield result, np.rint(corners * (result.labels.shape[::-1] * 2)).astype(int)


def test_autoware_deletes_much_but_no_person_or_car(real_data, segmenter, streets):
    """Boxes count from a twentieth of the frame's height, as they do for people found."""
    settings = load_settings(config_folder() / "autoware.yaml")
    autoware = AutowareMap(
        segmenter.card.classes, settings.autoware_classes, settings.autoware_min_confidence
    )
    kept = [AUTOWARE_CLASSES.index(n) for n in ("unknown", "obstacle", "person", "vehicle", "bike")]
    stock = [AUTOWARE_CLASSES.index(n) for n in ("building", "wall", "road", "vegetation")]
    frames = [
        (result, [(x.min(), y.min(), x.max() + 1, y.max() + 1) for y, x in bodies])
        for result, bodies in streets
    ]
    frames += boxed_streets(real_data / "roadscene/val", segmenter)
    lost, deletable, deleted = [], [], []
    for result, boxes in frames:
        ids = autoware.ids(result.labels, result.confidence, fused=True)
        at_risk = ~np.isin(ids, [*kept, 255])
        deletable.append(at_risk.mean())
        deleted.append(np.isin(ids, stock).mean())
        for left, top, right, bottom in boxes:
            if bottom - top >= len(ids) / 20:
                lost.append(at_risk[top:bottom, left:right].mean() > 0.8)
    print(f"{sum(lost)} of {len(lost)} people and cars have over 80% of their box deletable.")
    print(
        f"{np.mean(deletable):.1%} of pixels are, and {np.mean(deleted):.1%} by the stock filter."
    )
    assert np.mean(lost) <= 0.005
    assert np.mean(deletable) >= 0.25
