import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from rgbt_seg_ros import Segmenter, UserError
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.evaluation.metrics import ConfusionMatrix
from rgbt_seg_training import export
from rgbt_seg_training.checkpoint import load_checkpoint, take_weights
from rgbt_seg_training.data import Crops
from rgbt_seg_training.frames import Entry, TrainingFrames, fit_frame
from rgbt_seg_training.int8 import simulate_int8
from rgbt_seg_training.label_sets import LabelSets
from rgbt_seg_training.labeller import best_labels
from rgbt_seg_training.learner import Learner
from rgbt_seg_training.networks import build_network
from rgbt_seg_training.recipe import load_recipe
from rgbt_seg_training.trainer import train_run
from rgbt_seg_training.validation import predict_logits
from support.training import SMALL, events

RESUMABLE = [*SMALL, "max_steps=55", "validate_every=20", "int8_tuning=0.1"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def train_command(data, run, *words):
    return ["-m", "rgbt_seg_ros", "train", "street", "--data", data, "--out", run, *words]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """So that this process and its children add floats in the same order."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def run(generated_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "small"
    train_run(load_recipe("street", RESUMABLE), [generated_dataset], folder)
    return folder


def test_a_run_learns_and_explains_itself(run):
    logged = events(run)
    losses = [event.value for event in logged.Scalars("loss")]
    assert losses[-1] < 0.8 * losses[0]
    best = max(event.value for event in logged.Scalars("val/miou"))
    assert load_checkpoint(run).card.scores["val_miou"] == pytest.approx(best, abs=0.01)
    assert logged.Images("frames/1")
    assert load_recipe(str(run / "recipe.yaml")) == load_recipe(
        "street", [*RESUMABLE, "freeze_stems=true"]
    )


def test_a_killed_run_resumes_to_the_same_weights(run, generated_dataset, tmp_path):
    command = [sys.executable, *train_command(generated_dataset, tmp_path, *RESUMABLE)]
    with subprocess.Popen(command, env=os.environ | ONE_THREAD) as first:
        while not (tmp_path / "resume.ckpt").exists() and first.poll() is None:
            time.sleep(0.01)
        first.kill()
    assert torch.load(tmp_path / "resume.ckpt")["global_step"] < 60
    assert "val_miou" in load_checkpoint(tmp_path).card.scores

    train_run(load_recipe("street", RESUMABLE), [generated_dataset], tmp_path, resume=True)
    whole, resumed = (torch.load(each / "resume.ckpt")["state_dict"] for each in (run, tmp_path))
    torch.testing.assert_close(resumed, whole, atol=1e-4, rtol=1e-3)


def test_two_processes_report_the_score_that_one_measures(generated_dataset, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    port = f"--master-port={20000 + os.getpid() % 10000}"
    command = train_command(generated_dataset, tmp_path, *SMALL, "max_steps=25", "int8_tuning=0.2")
    environment = os.environ | ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, *torchrun, port, *command], env=environment, check=True)

    checkpoint = load_checkpoint(tmp_path)
    matrix = ConfusionMatrix(checkpoint.card.classes)
    for sample in open_dataset(generated_dataset).samples("val"):  # three: an uneven split
        frame = fit_frame(sample.read(), checkpoint.card)
        matrix.add(
            frame.labels, best_labels(predict_logits(checkpoint.network, frame), frame.labels)
        )
    assert checkpoint.card.scores["val_miou"] == pytest.approx(matrix.scores().miou, abs=0.011)


def test_a_run_is_never_overwritten_or_resumed_as_another(run, generated_dataset, cli):
    words = ["train", "street", "--data", generated_dataset, "--out", run, *RESUMABLE]
    assert "is not empty" in cli(*words).stderr
    assert "other values for: seed" in cli(*words, "seed=1", "--resume").stderr


def test_training_stops_once_validation_stops_improving(generated_dataset, tmp_path):
    words = [
        *SMALL,
        "learning_rate=0",
        "max_steps=500",
        "validate_every=1",
        "patience=2",
        "int8_tuning=0.5",
    ]
    train_run(load_recipe("street", words), [generated_dataset], tmp_path)
    state = torch.load(tmp_path / "resume.ckpt")
    assert state["global_step"] < 100
    kept = state["callbacks"]["Validation"]
    assert kept["is_tuning"] and state["global_step"] > kept["shortened_to"]


def test_a_time_limit_shortens_the_schedule(generated_dataset, tmp_path):
    train_run(load_recipe("street", [*SMALL, "max_minutes=1e-6"]), [generated_dataset], tmp_path)
    assert torch.load(tmp_path / "resume.ckpt")["global_step"] == 41


@pytest.mark.parametrize("teacher", ["self", "run"])
def test_a_teacher_adds_its_loss(teacher, run, generated_dataset, tmp_path):
    teacher = run if teacher == "run" else teacher
    words = [*SMALL, "max_steps=10", f"teacher={teacher}", "augment.sensor_dropout=0.5"]
    train_run(load_recipe("street", words), [generated_dataset], tmp_path)
    assert events(tmp_path).Scalars("loss/teacher")[-1].value > 0


def test_int8_tuning_keeps_kernels_on_its_levels_through_a_resume(generated_dataset, tmp_path):
    recipe = load_recipe("street", [*SMALL, "max_steps=5", "int8_tuning=1", "validate_every=6"])

    def fail_at_step_8(learner, *_):
        if learner.global_step == 8:
            raise InterruptedError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Learner, "on_before_backward", fail_at_step_8)
        train_run(recipe, [generated_dataset], tmp_path)
    before = torch.load(tmp_path / "resume.ckpt")["state_dict"]
    train_run(recipe, [generated_dataset], tmp_path, resume=True)
    after = torch.load(tmp_path / "resume.ckpt")["state_dict"]
    bias = "network.classifier.bias"
    assert not torch.equal(before[bias], after[bias])
    for kernel in load_checkpoint(tmp_path).network.parameters():
        if kernel.ndim == 4:
            levels = 127 * kernel / kernel.abs().amax((1, 2, 3), keepdim=True)
            torch.testing.assert_close(levels, levels.round(), atol=1e-3, rtol=0)


def test_int8_tuning_rounds_features_and_lets_gradients_through():
    torch.manual_seed(0)
    layer, features = torch.nn.Conv2d(1, 1, 1, bias=False), torch.randn(1, 1, 64, 64)
    simulate_int8(layer)
    result = layer(features.requires_grad_())
    assert len(result.unique()) <= 256
    torch.testing.assert_close(result, layer.weight * features, atol=0.02, rtol=0)
    result.sum().backward()
    assert (features.grad == layer.weight).float().mean() > 0.99


def test_the_shipped_model_fine_tunes_on_other_classes(generated_dataset, tmp_path):
    data = shutil.copytree(generated_dataset, tmp_path / "data")
    classes = ("background", "van", "person", *"abcdefghijklmn")
    (data / "dataset.yaml").write_text(f"modality: thermal\nclasses: {list(classes)}")
    words = [*SMALL, "init=street", "max_steps=1", "learning_rate=0"]
    train_run(load_recipe("street", words), [data], tmp_path / "run")
    tuned, street = load_checkpoint(tmp_path / "run"), load_checkpoint("street").network
    assert tuned.card.classes == classes
    assert "fine-tuned from street" in tuned.card.training_data
    assert torch.equal(tuned.network.classifier.weight[2], street.classifier.weight[2])
    assert not torch.equal(tuned.network.classifier.weight[1], street.classifier.weight[1])
    assert torch.equal(tuned.network.refine[0][0].weight, street.refine[0][0].weight)


def test_fine_tuning_from_another_shape_names_what_fits(run):
    source = load_checkpoint(run).network
    other = build_network(replace(source.spec, options={"widths": [8, 8, 8, 8]}))
    with pytest.raises(UserError, match="needs options"):
        take_weights(source, other)


def test_crops_do_not_depend_on_the_cache_which_stays_in_bounds(run, generated_dataset):
    dataset, card = open_dataset(generated_dataset), load_checkpoint(run).card
    samples, card = dataset.samples("train"), replace(card, input_size=(320, 240))
    entries, sets = [Entry(dataset, s) for s in samples], LabelSets(card.classes, [dataset])
    small, large = (TrainingFrames(entries, card, sets, mb) for mb in (1, 100))
    small.read_all(), large.read_all()
    few, many = (Crops(frames, load_recipe("street", SMALL)) for frames in (small, large))
    for number in range(20):
        np.testing.assert_equal(few[number], many[number])
    assert (len(small._cache), len(large._cache)) == (2, 6)


def test_export_takes_another_size_and_notes_its_score(run, cli, tmp_path):
    out = tmp_path / "wide.onnx"
    assert cli("export", run, "--out", out, "--size", "192x108", "--score", "val").returncode == 0
    segment, frame = Segmenter(out), street_scene()
    assert segment.card.input_size == (192, 108)
    assert 0 < segment.card.scores["val_miou"] <= 100
    assert segment(frame.rgb, frame.aux).labels.shape == (480, 640)
    assert "already exists" in cli("export", run, "--out", out).stderr


def test_a_favoured_class_takes_more_pixels(run, cli, tmp_path):
    assert cli("export", run, "--out", tmp_path / "m.onnx", "--favour", "bump=50").returncode == 0
    segment, frame = Segmenter(tmp_path / "m.onnx"), street_scene()
    assert (segment(frame.rgb, frame.aux).labels == segment.card.classes.index("bump")).all()
    assert "CLASS=NUMBER" in cli("export", run, "--out", tmp_path / "n", "--favour", "x").stderr


def test_a_shipped_checkpoint_exported_with_no_dataset_opens(cli, tmp_path):
    assert cli("export", "street", "--out", tmp_path / "bare.onnx").returncode == 0
    segment, frame = Segmenter(tmp_path / "bare.onnx"), street_scene()
    assert "int8_miou_loss" not in segment.card.scores
    assert (segment(frame.rgb, frame.aux).labels == 2)[frame.labels == 2].mean() > 0.7


def test_an_export_that_differs_from_its_checkpoint_is_not_written(run, tmp_path, monkeypatch):
    trace, other = export.trace, load_checkpoint("street").network
    monkeypatch.setattr(export, "trace", lambda network, *rest: trace(other, *rest))
    with pytest.raises(UserError, match="agrees with its checkpoint on only"):
        export.export_run(str(run), tmp_path / "wrong.onnx")
    assert not list(tmp_path.iterdir())


def test_a_damaged_checkpoint_gives_one_message(run, cli, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes((run / "best.safetensors").read_bytes()[:9999])
    result = cli("export", tmp_path / "cut.safetensors", "--out", tmp_path / "m.onnx")
    assert result.returncode == 1
    assert "is damaged" in result.stderr
