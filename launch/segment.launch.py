"""Starts the segmentation node. Any of its parameters may be given here, over the config file."""

from dataclasses import fields
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from rgbt_seg_ros.errors import UserError
from rgbt_seg_ros.node.environment import allocator_variables, config_folder, transport_variables
from rgbt_seg_ros.settings import Settings

CAMERAS = ("rgb", "thermal", "depth")
ARGUMENTS = {
    "config": ("segment.yaml", "A parameter file, or the name of a shipped one."),
    **{f"{kind}_topic": (f"{kind}/image", f"The {kind} camera's topic.") for kind in CAMERAS},
    "namespace": ("", "The namespace of the node and of its relative topics."),
    "respawn": ("false", "Restarts the node if it exits."),
    "rviz": ("false", "Opens RViz on the node's pictures."),
}
PARAMETERS = {
    **{setting.name: (setting.type, setting.metadata["text"]) for setting in fields(Settings)},
    "use_sim_time": (bool, "Stamps diagnostics with /clock. Masks always keep the camera's stamp."),
}


def generate_launch_description() -> LaunchDescription:
    arguments = ARGUMENTS | {name: ("", text) for name, (_, text) in PARAMETERS.items()}
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=nodes)])


def nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    overrides = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str if kind is str else None)
        for name, (kind, _) in PARAMETERS.items()
        if given[name]
    }
    segmentation = Node(
        package="rgbt_seg_ros",
        executable="segmentation_node",
        name="segmentation_node",
        namespace=given["namespace"],
        parameters=[config_file(given["config"]), overrides],
        remappings=[(f"{kind}/image", given[f"{kind}_topic"]) for kind in CAMERAS],
        additional_env=transport_variables() | allocator_variables(),
        respawn=IfCondition(LaunchConfiguration("respawn")).evaluate(context),
        respawn_delay=1.0,
        output="screen",
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"],
        arguments=["-d", str(config_folder() / "segment.rviz")],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [segmentation, rviz]


def config_file(name: str) -> Path:
    """launch_ros would only warn of a missing file, and start the node on its defaults."""
    for path in (Path(name).expanduser(), config_folder() / name):
        if path.is_file():
            return path
    raise UserError(f"There is no config file '{name}', here or in {config_folder()}.")
