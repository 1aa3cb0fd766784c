"""One run on datasets with other classes, boxes, one camera or no labels, and its teacher."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from rgbt_seg_ros import Segmenter, UserError
from rgbt_seg_ros.datasets import Frame, open_dataset
from rgbt_seg_ros.demo.scene import CLASSES, street_scene
from rgbt_seg_ros.sensors.image_files import write_image
from rgbt_seg_training.checkpoint import load_checkpoint
from rgbt_seg_training.confidence import calibration_error
from rgbt_seg_training.data import Crops
from rgbt_seg_training.features import FeatureCache, stacked
from rgbt_seg_training.frames import TrainingFrames, entries_of, fit_frame, split
from rgbt_seg_training.label_sets import LabelSets
from rgbt_seg_training.labeller import Labeller
from rgbt_seg_training.losses import Criterion, LossWeights
from rgbt_seg_training.networks import build_network
from rgbt_seg_training.networks.base import NetworkSpec, network_inputs
from rgbt_seg_training.recipe import load_recipe
from rgbt_seg_training.trainer import train_run
from support.training import SMALL

PERSON, ROAD, SIDEWALK = map(CLASSES.index, ("person", "road", "sidewalk"))
DESCRIPTIONS = {
    "coarse": "modality: rgb\nclasses: [background, ground]\n"
    "stands_for: {ground: [road, sidewalk]}",
    "boxed": "modality: thermal\nannotation: boxes\nclasses: [person]",
    "bare": "modality: thermal\nannotation: none",
}


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    root = tmp_path_factory.mktemp("others")
    for seed, (name, description) in enumerate(DESCRIPTIONS.items(), 50):
        frame = street_scene(seed, size=(160, 120))
        ground = np.isin(frame.labels, (ROAD, SIDEWALK)).astype(np.uint8)
        for folder, image in {"rgb": frame.rgb, "thermal": frame.aux, "labels": ground}.items():
            write_image(root / name / f"train/{folder}/a.png", image)
        (root / name / "dataset.yaml").write_text(description)
    (root / "boxed/train/boxes").mkdir()
    (root / "boxed/train/boxes/a.txt").write_text("0 0.5 0.5 0.25 0.5")
    return [root / name for name in DESCRIPTIONS]


def frames_of(paths, recipe, card, labeller=None):
    datasets = [open_dataset(path) for path in paths]
    entries = [e for n, each in enumerate(datasets) for e in entries_of(each, recipe, n == 0)]
    frames = TrainingFrames(entries, card, LabelSets(CLASSES, datasets), 100, labeller)
    frames.read_all()
    return frames


def test_a_set_is_met_by_any_of_its_classes():
    allowed = torch.cat([torch.eye(3), torch.tensor([[0.0, 1, 1]])]).bool()
    criterion, labels = Criterion(LossWeights(), torch.ones(3), allowed), torch.full((1, 4, 4), 3)
    logits = torch.tensor([0.2, 0.5, 0.3]).log().view(1, 3, 1, 1)
    assert criterion(logits, labels.byte()).item() == pytest.approx(-np.log(0.8))


@pytest.mark.slow
def test_a_teacher_labels_within_what_each_dataset_allows(
    teacher_double, generated_dataset, others, tmp_path
):
    data, words = [generated_dataset, *others], [*SMALL, f"backbone={teacher_double}"]
    recipe = load_recipe("teacher", [*words, "max_steps=30", "shares={coarse: 0.5}"])
    train_run(recipe, data, tmp_path / "teacher")
    teacher = load_checkpoint(tmp_path / "teacher")
    own = frames_of(data, recipe, teacher.card)
    taught = frames_of(data, recipe, teacher.card, Labeller(teacher))
    allowed = np.ones((256, len(CLASSES)), bool)
    allowed[: len(own.sets.allowed())] = own.sets.allowed()
    for index in range(len(own.entries) - 3, len(own.entries)):
        given, filled = own.frame(index).labels, taught.frame(index).labels
        changed = given != filled
        assert changed.any() and allowed[given[changed], filled[changed]].all()
    boxed = own.frame(len(own.entries) - 2).labels
    assert (boxed[60, 80], boxed[32, 62]) == (PERSON, 255) and not allowed[boxed[0, 0], PERSON]

    student = load_recipe("street", [*SMALL, "max_steps=2", f"teacher={tmp_path / 'teacher'}"])
    train_run(student, data, tmp_path / "student")
    assert "model-labelled" in load_checkpoint(tmp_path / "student").card.training_data

    train_run(replace(student, soft_labels=True), data, tmp_path / "soft")
    hard, soft = (load_checkpoint(tmp_path / run).network for run in ("student", "soft"))
    assert not torch.allclose(hard.classifier.weight, soft.classifier.weight)


@pytest.mark.slow
def test_crop_features_teach_a_teacher_and_give_hints_with_no_file_of_features(
    teacher_double, generated_dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    words = [*SMALL, "max_steps=3", "crop_features=true", "train_on_validation=true"]

    def classifier(name, recipe, *more):
        train_run(load_recipe(recipe, [*words, *more]), [generated_dataset], tmp_path / name)
        return load_checkpoint(tmp_path / name).network.classifier.weight

    backbone = f"backbone={teacher_double}"
    still = classifier("still", "teacher", backbone, "learning_rate=0")
    assert not torch.allclose(classifier("teacher", "teacher", backbone), still)
    hinting = f"hint_teacher={teacher_double}"
    unhinted = classifier("unhinted", "street", hinting, "hint_weight=0")
    assert not torch.allclose(classifier("hinted", "street", hinting), unhinted)
    assert not list(tmp_path.rglob("*.npy"))


def test_features_of_crops_are_those_that_the_teacher_learnt_from(teacher_double):
    cache, frame = FeatureCache(teacher_double), street_scene(size=(96, 64))
    planes = [cv2.GaussianBlur(plane, (0, 0), 2) for plane in (frame.rgb, frame.aux)]
    kept = stacked([cache.path(plane, (6, 4)) for plane in planes])
    live = cache.of_crops(*network_inputs(*(torch.from_numpy(plane[None]) for plane in planes)))
    np.testing.assert_allclose(live[0].permute(1, 2, 0).float(), kept, atol=0.1)


@torch.no_grad()
def test_a_teacher_teaches_objects_from_both_sensors_and_scenery_from_rgb_alone():
    recipe = load_recipe("teacher")
    torch.manual_seed(0)
    spec = NetworkSpec("teacher", recipe.backbone, "thermal", CLASSES, recipe.options)
    teacher, scenery = build_network(spec).eval(), np.isin(CLASSES, recipe.options["scenery"])
    rgb, aux = (torch.rand(1, 4, 32, 32) * 255).split([3, 1], 1)
    features, alive = 9 * torch.randn(1, 2 * 768, 2, 2), torch.tensor([[True, True]])
    lesson, both = teacher.lesson(rgb, aux, features, alive), teacher(rgb, aux, features, alive)
    alone = teacher(rgb, 0 * aux, features, torch.tensor([[True, False]]))
    torch.testing.assert_close(lesson.softmax(1)[:, ~scenery], both.softmax(1)[:, ~scenery])
    taught, of_both, of_rgb = (each[:, scenery].softmax(1) for each in (lesson, both, alone))
    assert torch.allclose(taught, of_rgb, atol=1e-6) and not torch.allclose(taught, of_both)


def test_shares_set_each_datasets_part_of_the_batch(generated_dataset, others):
    words = [*SMALL, "shares={coarse: 3}", "augment={sensor_dropout: 0}"]
    recipe, card = load_recipe("street", words), load_checkpoint("street").card
    card = replace(card, classes=CLASSES, input_size=(160, 120))
    crops = Crops(frames_of([generated_dataset, others[0]], recipe, card), recipe)
    alive = np.mean([crops[number]["alive"] for number in range(200)], 0)
    assert alive == pytest.approx((1, 0.25), abs=0.08)


def test_a_frame_that_is_also_a_test_frame_is_refused(generated_dataset, tmp_path):
    data = shutil.copytree(generated_dataset, tmp_path / "data")
    shutil.copy(data / "test/rgb/0009.png", data / "train/rgb/0001.png")
    with pytest.raises(UserError, match="0001 is also 0009 of"):
        train_run(load_recipe("street", SMALL), [data], tmp_path / "run")


def test_twins_stay_in_their_own_split(generated_dataset, tmp_path):
    data = shutil.copytree(generated_dataset, tmp_path / "data")
    for folder in ("rgb", "thermal", "labels"):
        (data / f"val/{folder}/0006.png").rename(data / f"val/{folder}/0000.png")
    shutil.copytree(data / "val/thermal", data / "val/thermal_original")
    assert not any(e.twins for e in entries_of(open_dataset(data), load_recipe("street"), True))


def test_export_keeps_frames_that_were_not_trained_on(real_data):
    train, held_out = split(open_dataset(real_data / "street"), train_on_validation=True)
    assert len(held_out) == 40 and not {s.name for s in train} & {s.name for s in held_out}


def test_training_prepares_depth_with_holes_as_the_runtime_does():
    rng, segment = np.random.default_rng(0), Segmenter("indoor", "onnxruntime")
    depth = (rng.integers(500, 5000, (480, 640)) * (rng.random((480, 640)) > 0.2)).astype("u2")
    rgb = street_scene().rgb
    fitted = fit_frame(Frame(rgb, depth, np.zeros_like(rgb[..., 0])), segment.card)
    np.testing.assert_equal((fitted.rgb, fitted.aux), segment.inputs(rgb, depth=depth))


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    right = np.arange(100) % 5 < 3
    assert calibration_error(np.full(100, 0.9), right) == pytest.approx(0.3)
