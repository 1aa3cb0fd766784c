"""From a recording to a model of one's own: `adapt`, and the labelling loop as its page has it."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from rgbt_seg_ros import Segmenter, UserError
from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.sensors.image_files import read_labels, write_image
from rgbt_seg_training import shipped
from rgbt_seg_training.adapt import steps
from rgbt_seg_training.adapt.choice import choose, signature
from rgbt_seg_training.adapt.lessons import trusted_labels
from rgbt_seg_training.adapt.people import joint_chance
from rgbt_seg_training.checkpoint import Checkpoint, load_checkpoint
from rgbt_seg_training.networks import build_network
from rgbt_seg_training.networks.base import NetworkSpec
from rgbt_seg_training.retention import Retention
from support.bags import RGB, THERMAL, record, stamp
from support.cvat import write_export

SIZE = 160, 120
QUICK = ["max_steps=2", "batch_size=2", "crop_size=[96,96]", "augment.generated_scenes=0"]


@pytest.fixture(scope="module")
def scenes():
    return [street_scene(seed, size=SIZE) for seed in range(22)]


@pytest.fixture(scope="module")
def bag(scenes, tmp_path_factory):
    messages = (
        (topic, picture, stamp(index, hz=2))
        for index, scene in enumerate(scenes)
        for topic, picture in ((RGB, scene.rgb), (THERMAL, scene.aux))
    )
    return record(tmp_path_factory.mktemp("recorded") / "bag", messages)


@pytest.fixture
def ship_teacher(teacher_double, tmp_path, monkeypatch):
    """In place of the shipped teachers: one that is sure that all it sees is class 2."""
    monkeypatch.setattr(shipped, "SHIPPED", tmp_path / "shipped")

    def ship(card):
        spec = NetworkSpec("teacher", teacher_double, card.modality, card.classes, {})
        network = build_network(spec)
        network.classifier.bias.data[2] = 50
        small = replace(card, input_size=(64, 48))
        Checkpoint(network, small).save(tmp_path / "shipped/teacher-double.safetensors")

    return ship


def test_varied_frames_are_chosen_and_the_last_held_out(scenes):
    signatures = [signature(scene.rgb, scene.aux) for scene in scenes]
    darker = signature(scenes[0].rgb // 2, scenes[0].aux)
    chosen = choose([signatures[0], darker, *signatures], 100)
    assert list(chosen) == [0, *range(3, 24)]
    assert list(chosen.values()) == ["train"] * 19 + ["test"] * 3
    with pytest.raises(UserError, match="too alike: 3 of 60"):
        choose(signatures[:3] * 20, 100)
    with pytest.raises(UserError, match="only 5 frames"):
        choose(signatures[:5], 100)


def test_an_unsure_or_contradicted_teacher_teaches_nothing():
    def row(*second_class):
        share = torch.tensor([second_class])
        return torch.stack([1 - share, share])

    both = row(0.9, 0.55, 0.1, 0.58, 0.1, 0.8)
    blind, sure_otherwise = row(*[0.48] * 6), row(0.9, 0.6, 0.1, 0.6, 0.1, 0.05)
    assert trusted_labels(both, [blind, sure_otherwise]).tolist() == [[1, 1, 0, 255, 0, 255]]


@pytest.mark.parametrize(
    ("modality", "odds", "taught"),
    [
        ("thermal", [0.35, 0.35, 0.0, 0.3], "anything but a person"),
        ("thermal", [0.97, 0.0, 0.03, 0.0], "sky"),
        ("thermal", [0.9, 0.0, 0.1, 0.0], "nothing"),
        ("thermal", [0.8, 0.0, 0.2, 0.0], "person"),
        ("depth", [0.65, 0.0, 0.35, 0.0], "nothing"),
        ("depth", [0.3, 0.0, 0.7, 0.0], "person"),
    ],
)
def test_a_faint_person_is_never_taught_as_what_is_behind_them(scenes, modality, odds, taught):
    classes = "sky", "pole", "person", "sign"
    teacher = SimpleNamespace(
        card=SimpleNamespace(classes=classes, modality=modality),
        probabilities=lambda *_: torch.tensor(odds).view(4, 1, 1),
    )
    names = dict(enumerate([*classes, "anything but a person"])) | {255: "nothing"}
    labels = steps.lesson(teacher, model_double(odds), scenes[0])
    assert {names[label] for label in labels.flat} == {taught}


def model_double(odds):
    """It gives the same odds everywhere."""
    layer = torch.nn.Conv2d(3, len(odds), 4, 4)
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor(odds).log()
    layer.register_forward_pre_hook(lambda _, inputs: inputs[:1])
    return SimpleNamespace(network=layer, card=load_checkpoint("street").card)


def test_a_person_needs_both_the_teacher_and_the_model(scenes):
    def chance(teachers, own):
        return joint_chance(
            torch.full((2, 2), teachers), model_double([1 - own, own]), scenes[0], 1
        )

    assert chance(0.9, 0.1) == pytest.approx(0.5)
    assert chance(0.5, 0.001).max() < 0.05 and chance(0.001, 0.5).max() < 0.05


def test_the_models_enlarged_and_mirrored_views_fall_on_its_people():
    frame, street = street_scene(3), load_checkpoint("street")
    found = joint_chance(torch.full(frame.labels.shape, 0.5), street, frame, 2) > 0.5
    assert (found & (frame.labels == 2)).sum() > 0.6 * (found | (frame.labels == 2)).sum()


def test_retention_holds_only_the_classes_that_a_label_does_not_name():
    parent = load_checkpoint("street").network
    retention = Retention(parent, (*parent.spec.classes, "new"))
    rgb, aux = torch.full((1, 3, 64, 64), 90.0), torch.full((1, 1, 64, 64), 120.0)
    before = parent(rgb, aux)

    def loss(raised, label):
        logits = torch.cat([before, before[:, :1]], 1)
        logits[:, raised] += 20
        return retention(rgb, aux, logits, torch.full((1, 64, 64), label).byte(), 0).item()

    assert loss(8, label=2) > 0.1
    assert max(loss(2, label=2), loss(-1, label=2), loss(8, label=255)) < 1e-5


def test_a_new_class_takes_the_first_choices_place_and_no_more():
    parent = load_checkpoint("street").network
    retention, new = Retention(parent, (*parent.spec.classes, "new")), len(parent.spec.classes)
    rgb, aux = torch.full((1, 3, 64, 64), 90.0), torch.full((1, 1, 64, 64), 120.0)
    before = parent(rgb, aux)
    first = before.amax(1, keepdim=True)

    def loss(above):
        logits = torch.cat([before.masked_fill(before == first, -20), first + above], 1)
        return retention(rgb, aux, logits, torch.full((1, 64, 64), new).byte(), 0).item()

    assert loss(0) < 1e-4 and loss(8) > 1


@pytest.mark.slow
def test_adapt_resumes_after_a_kill_and_says_what_it_made(
    bag, ship_teacher, cli, tmp_path, monkeypatch
):
    street, out = load_checkpoint("street"), tmp_path / "mine.onnx"
    small = replace(street, card=replace(street.card, input_size=SIZE))
    small.save(tmp_path / "small.safetensors")
    words = "adapt", bag, "--out", out, "--model", tmp_path / "small.safetensors", *QUICK
    assert "No teacher is shipped" in cli(*words).stderr
    ship_teacher(small.card)
    lesson, taught = steps.lesson, []

    def fail_once_and_add_a_class(*arguments):
        taught.append(None)
        if len(taught) == 5:
            raise UserError("Stopped.")
        labels = lesson(*arguments)
        labels[:4] = 0
        return labels

    monkeypatch.setattr(steps, "lesson", fail_once_and_add_a_class)
    assert "Stopped." in cli(*words).stderr
    assert "other values for: count" in cli(*words, "--count", 21).stderr
    done = cli(*words)
    assert done.returncode == 0 and "not accuracy" in done.stdout and "will run in" in done.stdout
    assert len(taught) == 1 + len(list(tmp_path.glob("mine.adapt/frames/*/rgb/*")))
    assert "not accuracy" in (tmp_path / "mine.adapt/report.html").read_text()
    card = Segmenter(out, "onnxruntime", precision="int8").card
    assert card.name == "mine" and "model-labelled" in card.training_data
    tuned = load_checkpoint(tmp_path / "mine.adapt").network
    assert tuned.classifier.bias[2] > street.network.classifier.bias[2]
    torch.testing.assert_close(dict(tuned.named_buffers()), dict(street.network.named_buffers()))
    assert "already exists" in cli(*words).stderr


@pytest.mark.slow
def test_a_folder_whose_images_do_not_line_up_is_refused(ship_teacher, cli, tmp_path):
    ship_teacher(load_checkpoint("street").card)
    for seed in range(20):
        scene = street_scene(seed, size=(320, 240))
        write_image(tmp_path / f"frames/rgb/{seed}.png", scene.rgb)
        write_image(tmp_path / f"frames/thermal/{seed}.png", scene.aux[:, ::-1])
    assert "is mirrored" in cli("adapt", tmp_path / "frames", "--out", tmp_path / "m.onnx").stderr


@pytest.mark.slow
def test_the_documented_commands_run_on_what_extract_writes(
    bag, ship_teacher, cli, tmp_path, monkeypatch
):
    card = load_checkpoint("street").card
    ship_teacher(card)
    monkeypatch.chdir(tmp_path)
    assert cli("extract", bag, "--out", "my_dataset", "--count", 5).returncode == 0
    masks = {path.stem: read_labels(path) for path in Path("my_dataset").glob("*/labels/*")}
    assert all((mask == 2).all() for mask in masks.values())
    assert len(list(Path("my_dataset").glob("*/preview/*"))) == len(masks) == 5
    for mask in masks.values():
        mask[:40] = len(card.classes)
    write_export(tmp_path / "my_dataset/task.zip", (*card.classes, "forklift"), masks)

    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    train, export, evaluate = map(shlex.split, re.findall(r"^rgbt-seg (.+)", page, re.M)[:3])
    trained = cli(*train, *QUICK, f"input_size={list(SIZE)}")
    assert trained.returncode == 0 and "No label shows unlabeled, car, bike" in trained.stderr
    rows = [load_checkpoint(each).network.classifier.weight for each in ("runs/mine", "street")]
    assert torch.equal(rows[0][8], rows[1][8]) and not torch.equal(rows[0][2], rows[1][2])
    assert "it takes 35 frames" in cli(*export).stdout
    compared = cli(*evaluate)
    assert all(word in compared.stdout for word in ("street", "mine", "forklift"))
    assert json.loads(cli(*evaluate, "--json").stdout)["iou"]["forklift"] == 0
