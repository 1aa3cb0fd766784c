"""What users stored with release 0.1.0 opens whole. That release wrote the archive."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.models.engine_file import read_engine
from rgbt_seg_ros.sensors.image_files import read_labels
from rgbt_seg_ros.stream.settings import Settings, load_settings


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run/dataset.txt").write_text(str(tmp_path / "dataset"))
    return tmp_path


def masks_are_as_released(model):
    frame = open_dataset("dataset").samples("test")[0].read()
    labels = Segmenter(model, "onnxruntime")(frame.rgb, frame.aux).labels
    return np.mean(labels == read_labels(Path("labels.png"))) > 0.999


def test_a_model_gives_the_masks_that_it_gave(stored):
    assert len(np.unique(read_labels(stored / "labels.png"))) > 1
    assert masks_are_as_released("model.onnx")
    assert Segmenter("model.onnx", "onnxruntime", precision="int8").backend.precision == "int8"


def test_an_engine_file_holds_its_plan_and_its_model(stored):
    engine = read_engine(stored / "model.engine")
    assert (engine.precision, engine.gpu) == ("fp16", None) and engine.plan
    assert Segmenter("model.engine", "onnxruntime").card.classes == ("a", "b", "c", "d")


def test_a_rig_file_registers(stored):
    thermal = np.zeros((32, 48), np.uint8)
    thermal[10, 20] = 255
    greys = Segmenter("model.onnx", "onnxruntime", rig="rig.yaml").register(thermal, (96, 64))
    assert np.argwhere(greys == greys.max()).mean(0) == pytest.approx((20.5, 41.5), abs=0.6)


def test_the_default_config_means_the_defaults(stored):
    assert load_settings(stored / "config.yaml") == Settings()


def test_a_dataset_is_scored(stored, cli):
    done = cli("evaluate", "--data", "dataset", "--model", "model.onnx", "--json")
    assert json.loads(done.stdout)["frames"] == 1


@pytest.mark.train
def test_a_run_folder_resumes_and_its_checkpoint_exports(stored, cli):
    resumed = cli("train", "run/recipe.yaml", "--data", "dataset", "--out", "run", "--resume")
    assert resumed.returncode == 0, resumed.stderr
    assert cli("export", "run/best.safetensors", "--out", "again.onnx").returncode == 0
    assert masks_are_as_released("again.onnx")
