"""The shipped configs and environment, and the launch file wherever launch_ros exists."""
# ruff: noqa: F811

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from node_support import OK, bench, warm  # noqa: F401
from rgbt_seg_ros.models.model import load_model
from rgbt_seg_ros.node import environment
from rgbt_seg_ros.node.autoware import AutowareMap
from rgbt_seg_ros.node.environment import PROFILE_VARIABLE, config_folder
from rgbt_seg_ros.node.outputs import TOPICS
from rgbt_seg_ros.settings import NAMES, Settings, load_settings
from stream_support import hot_spot, rgb_picture  # noqa: F401

ROOT = Path(__file__).parents[1]
BACKENDS = {"autoware": "tensorrt", "boson": "tensorrt", "nav2": "tensorrt"}


@pytest.mark.parametrize("config", sorted(config_folder().glob("*.yaml")), ids=lambda p: p.stem)
def test_each_config_loads_and_vehicles_ask_for_the_gpu(config):
    settings = load_settings(config)
    assert settings.backend == BACKENDS.get(config.stem, "auto")
    classes = load_model(settings.model).card.classes
    assert AutowareMap(classes, settings.autoware_classes, 0.9).names["person"] == "person"


def test_the_default_config_and_the_docs_name_every_parameter_and_topic():
    config, docs = config_folder() / "segment.yaml", (ROOT / "docs/node.md").read_text()
    assert load_settings(config) == Settings()
    assert re.findall(r"^    (?:# )?(\w+):", config.read_text(), re.MULTILINE) == list(NAMES)
    for name in (*NAMES, *(f"segmentation/{topic}" for topic in TOPICS)):
        assert f"`{name}`" in docs


def test_the_node_reads_a_config_with_lists(bench):
    config = config_folder() / "autoware.yaml"
    bench.start("--params-file", config, backend="onnxruntime")
    bench.until(lambda: "color_cone -> obstacle" in bench.log)


def test_the_users_own_profile_and_allocator_settings_stay(monkeypatch):
    monkeypatch.setattr(environment, "has_shared_memory", lambda: True)
    assert environment.transport_variables({PROFILE_VARIABLE: "mine.xml"}) == {}
    assert environment.allocator_variables({"MALLOC_TRIM_THRESHOLD_": "1"}) == {}
    for variables, has_udp in (({}, True), ({"ROS_LOCALHOST_ONLY": "1"}, False)):
        profile = Path(environment.transport_variables(variables)[PROFILE_VARIABLE])
        assert ("UDPv4" in profile.read_text()) == has_udp


def test_what_the_launch_file_imports_needs_none_of_pips_packages():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['numpy', 'cv2', 'onnx', 'rich', 'rclpy']));"
        "import rgbt_seg_ros.node.environment, rgbt_seg_ros.settings"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_ros2_launch_tunes_remaps_overrides_and_respawns(bench, hot_spot, tmp_path):
    pytest.importorskip("launch_ros")
    from ament_index_python import get_packages_with_prefixes

    if "rgbt_seg_ros" not in get_packages_with_prefixes() or not shutil.which("ros2"):
        pytest.skip("needs a sourced workspace in which colcon has built this package")
    config = tmp_path / "mine.yaml"
    config.write_text(
        f"{bench.namespace}/segmentation_node:\n"
        "  ros__parameters: {model: missing.onnx, backend: onnxruntime}"
    )
    arguments = {
        "config": config,
        "model": hot_spot["model"],
        "namespace": bench.namespace,
        "rgb_topic": "left",
        "thermal_topic": "boson",
        "max_age": 1,
        "roi": "[0, 0, 80, 60]",
        "respawn": "true",
    }
    words = [f"{name}:={value}" for name, value in arguments.items()]
    bench.run("ros2", "launch", "-n", "rgbt_seg_ros", "segment.launch.py", *words, tuned=False)
    bench.camera("left", rgb_picture)
    bench.camera("boson", warm)
    assert bench.masks_from("rgb+thermal")[-1].data[-1] == 255
    assert bench.diagnosis(OK)["backend"] == "onnxruntime"

    (pid,) = re.findall(r"process started with pid \[(\d+)\]", bench.log)
    variables = Path(f"/proc/{pid}/environ").read_text()
    assert "MALLOC_MMAP_THRESHOLD_" in variables
    assert (PROFILE_VARIABLE in variables) == environment.has_shared_memory()
    os.kill(int(pid), signal.SIGTERM)
    bench.until(lambda: bench.log.count("Segmenting") == 2)
    bench.masks_from("rgb+thermal")
    bench.process.send_signal(signal.SIGINT)
    assert bench.exit_code() == 0
    assert bench.log.count("finished cleanly") == 2
