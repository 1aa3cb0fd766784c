"""A parameter file means to us what it means to ROS."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.stream.parameter_files import matching_parameters
from rgbt_seg_ros.stream.settings import load_settings

KEYS = [
    *("/**", "/*", "/front/**", "/rear/**", "/*/segmentation_node", "/**/segmentation_node"),
    *("segmentation_node", "/front/segmentation_node", "front/*", "/lidar", "my_node"),
]


def write(path, sections):
    tree = {key: {"ros__parameters": values} for key, values in sections.items()}
    path.write_text(yaml.dump(tree, sort_keys=False))
    return path


@pytest.mark.ros
def test_sections_match_as_in_rclpy(tmp_path):
    rclpy = pytest.importorskip("rclpy")
    context = rclpy.Context()
    rclpy.init(context=context, args=[])

    @given(
        st.lists(st.sampled_from(KEYS), min_size=1, unique=True), st.sampled_from(["", "/front"])
    )
    def agree(keys, namespace):
        sections = {key: {"last": key, f"of_{KEYS.index(key)}": 1} for key in keys}
        words = ["--ros-args", "--params-file", str(write(tmp_path / "a.yaml", sections))]
        node = rclpy.create_node(
            "segmentation_node", namespace=namespace, context=context, cli_args=words
        )
        theirs = {name: each.value for name, each in node._parameter_overrides.items()}
        node.destroy_node()
        assert matching_parameters(tmp_path / "a.yaml", f"{namespace}/segmentation_node") == theirs

    agree()
    rclpy.shutdown(context=context)


def test_several_namespaces_need_a_choice(tmp_path):
    sections = {"/front/**": {"max_age": 1}, "/rear/**": {"threads": 2}, "/lidar": {"model": "x"}}
    path = write(tmp_path / "a.yaml", sections)
    with pytest.raises(UserError, match=r"\(/front, /rear\). Choose one with --namespace"):
        load_settings(path)
    rear = load_settings(path, "rear")
    assert (rear.max_age, rear.threads, rear.model) == (0.2, 2, "street")


def test_a_file_for_another_node_is_refused(tmp_path):
    with pytest.raises(UserError, match="nothing for the node /segmentation_node"):
        load_settings(write(tmp_path / "a.yaml", {"my_node": {"max_age": 1}}))


def test_files_are_looked_for_beside_the_config_first(tmp_path):
    (tmp_path / "rig.yaml").touch()
    settings = load_settings(
        write(tmp_path / "a.yaml", {"/**": {"rig": "rig.yaml", "model": "m.onnx"}})
    )
    assert (settings.rig, settings.model) == (str(tmp_path / "rig.yaml"), "m.onnx")
