"""Datasets with other classes than the model's, with boxes, or with one camera."""

import json

import numpy as np
import pytest

from rgbt_seg_ros.datasets.classes import class_sets, merged
from rgbt_seg_ros.sensors.image_files import write_image
from support.streams import rgb_picture, thermal_picture

PERSON = (40, 30, 10, 30)


@pytest.fixture
def evaluate(cli, hot_model, tmp_path):
    def run(description):
        (tmp_path / "dataset.yaml").write_text(description)
        done = cli("evaluate", "--data", tmp_path, "--json", *hot_model)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def test_a_background_stands_for_what_is_left_and_overlapping_classes_merge():
    stands_for = {"rider": ("person", "bike"), "wall": ()}
    model = ("unlabeled", "Person", "bike", "road")
    sets = class_sets(("background", "person", "wall", "rider"), stands_for, model)
    assert sets == [{0, 3}, {1}, set(), {1, 2}]
    assert merged(sets) == [[0], [1, 3], [2]]


def test_rgb_alone_is_scored_on_its_own_classes(evaluate, tmp_path):
    labels = np.zeros((120, 160), np.uint8)
    labels[30:45, 40:50], labels[45:60, 40:50], labels[:12] = 1, 2, 3
    write_image(tmp_path / "test/rgb/a.png", rgb_picture(0, person=PERSON))
    write_image(tmp_path / "test/labels/a.png", labels)
    scores = evaluate(
        "modality: rgb\nclasses: [background, walker, rider, sky]\n"
        "stands_for: {walker: person, rider: [person, bike]}"
    )
    assert (scores["iou"]["walker+rider"], scores["iou"]["sky"]) == (100, 0)


def test_boxes_give_what_is_found_and_what_is_false(evaluate, tmp_path):
    on_it, elsewhere = "0 0.28125 0.375 0.0625 0.25\r\n", "0 0.8 0.5 0.1 0.3\n"
    for name, lines in {"a": on_it + elsewhere, "b": "", "c": None}.items():
        write_image(tmp_path / f"test/rgb/{name}.png", rgb_picture(0))
        write_image(tmp_path / f"test/thermal/{name}.png", thermal_picture(0, person=PERSON))
        (tmp_path / "test/person_boxes").mkdir(exist_ok=True)
        if lines is not None:
            (tmp_path / f"test/person_boxes/{name}.txt").write_text(lines)
    description = "modality: thermal\nannotation: boxes\nclasses: [person, car]"
    scores = evaluate(description)
    assert (scores["frames"], scores["found"], scores["false_per_frame"]) == (
        2,
        {"person": 50},
        0.5,
    )
    (tmp_path / "test/person_boxes/b.txt").write_text("0 45 45 10 30")
    assert "Line 1 of" in evaluate(description)
