"""The shipped configs and environment, and the launch file wherever launch_ros exists."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rgbt_seg_ros.consumers.autoware import AutowareMap
from rgbt_seg_ros.models.model import load_model
from rgbt_seg_ros.node import environment
from rgbt_seg_ros.node.environment import PROFILE_VARIABLE, config_folder
from rgbt_seg_ros.stream.outputs import TOPICS
from rgbt_seg_ros.stream.settings import NAMES, Settings, load_pairs, load_settings
from support.node import OK, warm
from support.streams import rgb_picture, write_hot_spot_model

ROOT = Path(__file__).parents[2]
BACKENDS = {"autoware": "tensorrt", "boson": "tensorrt", "nav2": "tensorrt"}


@pytest.mark.parametrize("config", sorted(config_folder().glob("*.yaml")), ids=lambda p: p.stem)
def test_each_config_loads_and_vehicles_ask_for_the_gpu(config):
    for settings in load_pairs(config).values():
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
        "import rgbt_seg_ros.node.environment, rgbt_seg_ros.stream.settings"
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


def test_each_middleware_gets_its_own_settings_and_advice(monkeypatch):
    monkeypatch.setattr(environment, "has_shared_memory", lambda: True)
    humble = {"ROS_DISTRO": "humble", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    assert "UDPv4" in environment.shipped_profile(humble).read_text()
    assert list(environment.transport_variables({"ROS_DISTRO": "kilted"})) == [
        "FASTDDS_DEFAULT_PROFILES_FILE"
    ]
    autoware = {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp", "CYCLONEDDS_URI": "names_lo.xml"}
    assert "rmem_max" in environment.large_image_advice(autoware)
    assert "names_lo" not in environment.localhost_only(1, autoware)["CYCLONEDDS_URI"]
    zenoh = environment.localhost_only(1, {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"})
    assert zenoh["RMW_IMPLEMENTATION"] == "rmw_fastrtps_cpp"


def test_the_node_finds_a_model_beside_its_config(bench, tmp_path):
    write_hot_spot_model(tmp_path / "mine.onnx")
    (tmp_path / "a.yaml").write_text("/**: {ros__parameters: {model: mine.onnx}}")
    bench.start("--params-file", tmp_path / "a.yaml").both_cameras()
    assert bench.masks_from("rgb+thermal")


def test_includes_keep_to_their_own_arguments():
    pytest.importorskip("launch_ros")
    from launch import LaunchContext
    from launch.actions import IncludeLaunchDescription
    from launch_ros.actions import Node

    def nodes(entity):
        if isinstance(entity, Node):
            return [entity]
        return [node for child in entity.visit(context) or () for node in nodes(child)]

    def parameters(**arguments):
        file = str(ROOT / "launch/segment.launch.py")
        rviz, node = nodes(IncludeLaunchDescription(file, launch_arguments=arguments.items()))
        assert not rviz.condition.evaluate(context) and context.launch_configurations == parent
        node._perform_substitutions(context)
        (section,) = yaml.full_load(
            Path(node._Node__expanded_parameter_arguments[0][0]).read_text()
        ).values()
        return section["ros__parameters"]

    context, parent = (
        LaunchContext(),
        {"model": "robot.urdf", "rviz": "true", "use_sim_time": "true"},
    )
    context.launch_configurations.update(parent)
    front, rear = parameters(rig="front.yaml", model="indoor"), parameters(namespace="rear")
    both = parameters(config="two_cameras.yaml", **{"rear.max_age": "0.5"})
    assert (both["rear.max_age"], both["front.model"]) == (0.5, "street")
    assert (front["rig"], front["model"], front["use_sim_time"]) == ("front.yaml", "indoor", True)
    assert rear["rig"] == "" and "model" not in rear
