import json
import shutil

import numpy as np
import pytest

from rgbt_seg_ros.core.background import ahead
from rgbt_seg_ros.sensors.image_files import read_labels, read_rgb, write_image
from support.bags import stamp, truth_picture, walk
from support.streams import CLASSES, rgb_picture, write_hot_spot_model


@pytest.fixture
def split(tmp_path):
    """Four frames on which the test double is exactly right."""
    for folder, image, stamp_ns in walk(4, ("rgb", "thermal", "labels")):
        write_image(tmp_path / f"data/test/{folder}/{stamp_ns}.png", image)
    (tmp_path / "data/dataset.yaml").write_text(f"modality: thermal\nclasses: {list(CLASSES)}")
    return tmp_path / "data/test"


@pytest.fixture
def evaluate(cli, split):
    def run(*words):
        done = cli("evaluate", "--data", split.parent, "--split", "test", "--json", *words)
        return json.loads(done.stdout) if done.returncode == 0 else done.stderr

    return run


@pytest.mark.slow
@pytest.mark.parametrize("sensors", [("rgb", "thermal"), ("rgb",), ("thermal",)])
def test_predict_writes_what_evaluate_scores(cli, hot_model, evaluate, split, tmp_path, sensors):
    inputs = [word for sensor in sensors for word in (f"--{sensor}", split / sensor)]
    assert cli("predict", *inputs, "--out", tmp_path / "out", *hot_model).returncode == 0
    assert read_rgb(tmp_path / f"out/overlay/{stamp(3)}.jpg").shape == (120, 160, 3)
    scores = evaluate("--predictions", tmp_path / "out")
    assert (scores["frames"], scores["miou"], scores["iou"]["car"]) == (4, 100, None)


def test_predict_pairs_two_files_and_keeps_earlier_results(cli, hot_model, split, tmp_path):
    rgb = shutil.copy(split / f"rgb/{stamp(1)}.png", tmp_path / "my.frame.png")
    words = "predict", "--rgb", rgb, "--thermal", split / f"thermal/{stamp(1)}.png", *hot_model
    cli(*words, "--out", tmp_path)
    assert np.array_equal(read_labels(tmp_path / "labels/my.frame.png"), truth_picture(1))
    assert "already exists" in cli(*words, "--out", tmp_path).stderr
    assert cli(*words, "--out", tmp_path, "--overwrite").returncode == 0


def test_predict_takes_the_depth_scale_of_the_dataset_around(cli, split, tmp_path):
    model = write_hot_spot_model(tmp_path / "d.onnx", modality="depth", normalisation="log_depth")
    write_image(split / "depth/a.png", 10 + 100 * truth_picture(0))
    words = "predict", "--depth", split / "depth", "--model", model, "--out", tmp_path / "out"
    assert "unit is unknown" in cli(*words).stderr
    (split.parent / "dataset.yaml").write_text("depth_scale: 0.05")
    cli(*words)
    assert np.array_equal(read_labels(tmp_path / "out/labels/a.png"), truth_picture(0))


def test_each_mistake_gives_one_message(cli, split, hot_model, tmp_path):
    def message(*words):
        done = cli("predict", "--out", tmp_path / "out", *words)
        assert done.returncode == 1 and not done.stdout
        return done.stderr

    both = "--rgb", split / "rgb", "--thermal", split / "thermal"
    assert "nothing to segment" in message()
    assert "No model file" in message(*both, "--model", tmp_path / "absent.onnx")
    assert "damaged" in message(*both, "--model", split / f"rgb/{stamp(0)}.png")
    assert "not depth" in message("--depth", split / "thermal", *hot_model)
    assert "no file or folder" in message("--rgb", tmp_path / "absent")
    assert "holds no images" in message("--rgb", split)
    (split / f"rgb/{stamp(0)}.png").write_bytes(b"")
    assert f"Cannot read {split}/rgb/{stamp(0)}.png" in message(*both, *hot_model)
    (split / f"rgb/{stamp(0)}.png").unlink()
    assert f"thermal/{stamp(0)}.png has no partner" in message(*both)


def test_evaluate_scores_each_sensor_alone(evaluate, hot_model, split):
    for path in (split / "rgb").iterdir():
        write_image(path, rgb_picture(0))
    found = [
        evaluate(*hot_model, "--sensors", s)["iou"]["person"] for s in ("both", "thermal", "rgb")
    ]
    assert found == [100, 100, 0]
    assert "Choose from: both, rgb, thermal" in evaluate(*hot_model, "--sensors", "depth")


def test_evaluate_on_another_rendering(evaluate, hot_model, split):
    (split / "raw").mkdir()
    shutil.copy(split / f"thermal/{stamp(2)}.png", split / "raw")
    assert evaluate(*hot_model, "--aux-folder", "raw")["frames"] == 1


def test_classes_are_matched_by_name(cli, evaluate, replay, hot_model, split, tmp_path):
    for path in (split / "labels").iterdir():
        write_image(path, read_labels(path) // 2)
    (split.parent / "dataset.yaml").write_text("modality: thermal\nclasses: [background, Person]")
    cli("pack", "--data", split.parent, "--out", tmp_path / "bag")
    expected = {"background": 100, "Person": 100}
    assert evaluate(*hot_model)["iou"] == replay(tmp_path / "bag").summary["iou"] == expected
    (split.parent / "dataset.yaml").write_text("modality: thermal\nclasses: [background, deer]")
    assert "has no class deer" in evaluate(*hot_model)


def test_faulty_predictions_are_named(evaluate, split, tmp_path):
    predictions = shutil.copytree(split / "labels", tmp_path / "theirs")
    write_image(predictions / f"{stamp(2)}.png", truth_picture(2)[::2, ::2])
    assert f"score {stamp(2)}. The prediction is 80x60" in evaluate("--predictions", predictions)
    (predictions / f"{stamp(1)}.png").unlink()
    assert f"1 of the 4 frames:\n  {stamp(1)}" in evaluate("--predictions", predictions)


def test_faulty_frames_are_reported_together_and_nothing_is_packed(cli, evaluate, hot_model, split):
    for index in (0, 3):
        (split / f"thermal/{stamp(index)}.png").unlink()
    assert evaluate(*hot_model).count("is missing") == 2
    assert cli("pack", "--data", split.parent, "--out", split / "bag").stderr.count("missing") == 2
    assert sorted(path.name for path in split.iterdir()) == ["labels", "rgb", "thermal"]


def test_pack_replaces_only_a_bag(cli, split, tmp_path):
    words = "pack", "--data", split.parent, "--out"
    cli(*words, tmp_path / "bag")
    assert "already exists" in cli(*words, tmp_path / "bag").stderr
    assert cli(*words, tmp_path / "bag", "--overwrite").returncode == 0
    assert "not be replaced" in cli(*words, split, "--overwrite").stderr


def test_evaluate_prints_a_table_and_writes_the_report(cli, hot_model, split, tmp_path):
    done = cli("evaluate", "--data", split.parent, *hot_model, "--report", tmp_path / "r.html")
    assert ["person", "100.00", "100.00"] in [line.split() for line in done.stdout.splitlines()]
    page = (tmp_path / "r.html").read_text()
    assert all(words in page for words in ("Confusion matrix", "Worst frames", "test double"))


def test_work_runs_in_order_and_only_a_little_ahead():
    taken = []
    results = ahead(str, (taken.append(n) or n for n in range(100)))
    assert next(results) == "0" and len(taken) <= 4
    assert list(results) == [str(n) for n in range(1, 100)]


@pytest.mark.parametrize(
    ("network", "known"), [("lasnet", [61.24, 79.70, 97.60]), ("sgfnet", [62.90, 75.60, 98.08])]
)
def test_published_predictions_get_their_known_scores(cli, real_data, network, known):
    street = real_data / "street"
    done = cli(
        "evaluate", "--data", street, "--predictions", street / "published" / network, "--json"
    )
    scores = json.loads(done.stdout)
    assert [round(scores[key], 2) for key in ("miou", "macc", "pixel_accuracy")] == known
