"""The shipped models on real frames, as other cameras would deliver them. `-s` prints figures.

The bounds catch a regression. docs/figures.md has the figures that were reached.
"""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.datasets import Frame, open_dataset
from rgbt_seg_ros.evaluation.metrics import ConfusionMatrix
from rgbt_seg_ros.sensors.image_files import read_thermal
from rgbt_seg_ros.tools.evaluate import evaluate

MFNET_CLASSES = 9
LOWEST_ROWS = slice(120, 480)
ROAD_AHEAD = np.s_[340:420, 200:400]
ACROSS_PRECISIONS = 1.0
"""CPUs default to different precisions."""
CAMVID = """
modality: rgb
classes: [sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, bicyclist]
stands_for: {road: [road, bump], pole: [pole, color_cone, car_stop], pavement: [sidewalk, curve],
  tree: vegetation, fence: [fence, guardrail], pedestrian: person, bicyclist: [person, bike]}
"""


def as_counts(frame):
    return replace(frame, aux=7000 + 6 * frame.aux.astype(np.uint16))


def black_hot(frame):
    return replace(frame, aux=255 - frame.aux)


def hot_bonnet(frame):
    """It fills the lowest eighth of the thermal image."""
    return replace(frame, aux=np.vstack([frame.aux[:420], np.full((60, 640), 255, np.uint8)]))


def zero_border(frame):
    return replace(frame, aux=np.pad(frame.aux[20:-20, 20:-20], 20))


def wide_1080p(frame):
    rgb, aux, labels = (plane[LOWEST_ROWS] for plane in (frame.rgb, frame.aux, frame.labels))
    labels = cv2.resize(labels, (1920, 1080), interpolation=cv2.INTER_NEAREST_EXACT)
    return Frame(cv2.resize(rgb, (1920, 1080)), cv2.resize(aux, (1920, 1080)), labels)


def with_holes(frame, rng):
    """A fifth of the 40x40 patches hold no depth."""
    patches = rng.permutation(12 * 16).reshape(12, 16) >= 12 * 16 / 5
    return replace(frame, aux=frame.aux * np.kron(patches, np.ones((40, 40), bool)))


def own_classes(segment, labels):
    """MFNet's `unlabeled` holds all of the scene classes."""
    return labels * (labels < MFNET_CLASSES) if segment.card.modality == "thermal" else labels


def scores(segment, frames):
    matrix = ConfusionMatrix(segment.card.classes)
    for frame in frames:
        labels = segment.segment(frame.rgb, frame.aux).labels
        matrix.add(frame.labels, own_classes(segment, labels))
    return matrix.scores()


def read_test_frames(root):
    return [sample.read() for sample in open_dataset(root).samples("test")]


@pytest.fixture(scope="module")
def street(real_data):
    segment, frames = Segmenter("street"), read_test_frames(real_data / "street")
    return segment, frames, scores(segment, frames)


def test_street_scores_as_its_card_says_and_on_either_sensor(street):
    segment, frames, both = street
    rgb, thermal = (
        scores(segment, (replace(frame, **{absent: None}) for frame in frames))
        for absent in ("aux", "rgb")
    )
    print(both.miou, both.iou, rgb.miou, rgb.iou, thermal.miou, thermal.iou, sep="\n")
    assert both.miou == pytest.approx(segment.card.scores["test_miou"], abs=ACROSS_PRECISIONS)
    assert both.miou >= 59.5
    assert rgb.miou >= 0.88 * both.miou and thermal.miou >= 0.80 * both.miou


@pytest.mark.parametrize("change", [black_hot, hot_bonnet, zero_border])
def test_street_keeps_its_people_on_awkward_thermal(street, change):
    segment, frames, both = street
    print(lost := both.iou["person"] - scores(segment, map(change, frames)).iou["person"])
    assert lost <= 5


@pytest.mark.parametrize(("change", "most"), [(as_counts, 1), (wide_1080p, 3)])
def test_street_holds_up_in_other_formats(street, change, most):
    segment, frames, both = street
    print(lost := both.miou - scores(segment, map(change, frames)).miou)
    assert lost <= most


def test_street_holds_up_on_the_cameras_own_rendering(real_data, street):
    segment, root = street[0], real_data / "street"
    original = {s.name: s.read() for s in open_dataset(root, "thermal_original").samples("test")}
    usual = [s.read() for s in open_dataset(root).samples("test") if s.name in original]
    print(lost := scores(segment, usual).miou - scores(segment, original.values()).miou)
    assert lost <= 2


def test_streets_confidence_means_something(street):
    segment, frames, _ = street
    gaps, pixels = np.zeros(10), 0
    for frame in frames:
        result = segment(frame.rgb, frame.aux)
        found = own_classes(segment, result.labels) > 0
        confidence, right = result.confidence[found] / 255, (result.labels == frame.labels)[found]
        gaps += np.bincount((confidence * 9.99).astype(int), confidence - right, 10)
        pixels += found.sum()
    print(error := np.abs(gaps).sum() / pixels)
    assert error <= 0.06


def test_street_finds_people_and_cars_on_flirs_camera(real_data):
    print(summary := evaluate(real_data / "roadscene", "val").summary)
    assert summary["found"]["person"] >= 77 and summary["false_per_frame"] <= 0.5
    assert summary["found"]["car"] >= 78


def test_street_knows_the_scene_from_rgb_alone(real_data, tmp_path):
    (tmp_path / "test").symlink_to(real_data / "camvid/test")
    (tmp_path / "dataset.yaml").write_text(CAMVID)
    print(summary := evaluate(tmp_path).summary)
    assert len(summary["iou"]) == 10 and summary["miou"] >= 64


@pytest.mark.parametrize("name", ["street", "roadscene"])
def test_street_tells_scenery_apart_on_rigs_that_never_label_it(real_data, street, name):
    """No score would show one class taking over, since these frames have no such labels."""
    segment, samples = street[0], open_dataset(real_data / name).samples("val")[::5]
    masks = (segment(frame.rgb, frame.aux).labels for frame in (each.read() for each in samples))
    counts = sum(np.bincount(mask.ravel(), minlength=256) for mask in masks)
    print(shares := dict(zip(segment.card.classes, counts / counts.sum(), strict=False)))
    assert shares["sky"] < 0.3 and shares["building"] > 0.03 and shares["vegetation"] > 0.1


def test_street_knows_the_road_from_raw_thermal_alone(real_data, street):
    segment, files = street[0], sorted((real_data / "thermal16").glob("*.png"))
    ahead = [segment(thermal=read_thermal(file)).labels[ROAD_AHEAD] for file in files]
    print(share := np.mean(np.equal(ahead, segment.card.classes.index("road"))))
    assert share >= 0.9


def test_indoor_holds_up_with_holes_in_its_depth(real_data):
    segment, frames = Segmenter("indoor"), read_test_frames(real_data / "indoor")
    whole, rng = scores(segment, frames).miou, np.random.default_rng(0)
    holed = scores(segment, (with_holes(frame, rng) for frame in frames)).miou
    print(whole, holed)
    assert whole == pytest.approx(segment.card.scores["test_miou"], abs=ACROSS_PRECISIONS)
    assert whole >= 34 and holed >= whole - 3
