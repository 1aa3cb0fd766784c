"""Starts the segmentation node. Any of its parameters may be given here, over the config file.

An include gets only the arguments that it was given, and its parent's `use_sim_time`. It leaves
the parent's launch configurations as it found them.
"""

import inspect
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.conditions import IfCondition
from launch.events.process import ProcessExited
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.utilities import prefix_namespace

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.node.environment import allocator_variables, config_folder, transport_variables
from rgbt_seg_ros.stream.parameter_files import NODE_NAME, node_parameters
from rgbt_seg_ros.stream.settings import Settings

ARGUMENTS = {
    "config": ("segment.yaml", "A parameter file, or the name of a shipped one."),
    "namespace": ("", "The namespace of the node and of its relative topics."),
    "respawn": ("false", "Restarts the node if it exits."),
    "rviz": ("false", "Opens RViz on the node's pictures."),
}
PARAMETERS = {field.name: (field.type, field.metadata["text"]) for field in fields(Settings)}
DECLARED = ARGUMENTS | {name: ("", text) for name, (_, text) in PARAMETERS.items()}


class ScopedDescription(LaunchDescription):
    """Keeps an include's arguments apart from its parent's, which launch puts in one table."""

    def __init__(self) -> None:
        declarations = [
            DeclareLaunchArgument(name, default_value=default, description=text)
            for name, (default, text) in DECLARED.items()
        ]
        super().__init__([*declarations, OpaqueFunction(function=self._start)])
        self._before: dict[str, Any] | None = None
        self._given: set[str] = set(DECLARED)

    def get_launch_arguments_with_include_launch_description_actions(self, *args, **kwargs):
        """An include calls this just before it writes its arguments over its parent's.

        launch tells a description nothing of who includes it, so the caller's frame has to.
        """
        caller = inspect.currentframe().f_back.f_locals
        include, context = caller.get("self"), caller.get("context")
        if isinstance(include, IncludeLaunchDescription) and isinstance(context, LaunchContext):
            self._before = dict(context.launch_configurations)
            self._given = {"use_sim_time"} | {
                perform_substitutions(context, normalize_to_list_of_substitutions(name))
                for name, _ in include.launch_arguments
            }
        return super().get_launch_arguments_with_include_launch_description_actions(*args, **kwargs)

    def _start(self, context: LaunchContext) -> list[Node]:
        table = context.launch_configurations
        arguments = {
            name: table[name] if name in self._given else default
            for name, (default, _) in DECLARED.items()
        }
        # A pair's own, such as front.rig, cannot be declared before the config is read.
        ours = table.keys() if self._before is None else self._given
        arguments |= {name: table[name] for name in ours if name.partition(".")[2] in PARAMETERS}
        if self._before is not None:
            table.clear()
            table.update(self._before)
        return nodes(context, arguments)


def generate_launch_description() -> LaunchDescription:
    return ScopedDescription()


def nodes(context: LaunchContext, given: dict[str, str]) -> list[Node]:
    pushed = context.launch_configurations.get("ros_namespace")
    namespace = prefix_namespace(pushed, given["namespace"] or None) or "/"
    # Merged here: launch_ros would let the order of the file's sections outrank an argument.
    values = node_parameters(config_file(given["config"]), namespace) | {
        name: text if PARAMETERS[name.rpartition(".")[2]][0] is str else yaml.safe_load(text)
        for name, text in given.items()
        if text and name not in ARGUMENTS
    }
    segmentation = Node(
        package="rgbt_seg_ros",
        executable="segmentation_node",
        name=NODE_NAME,
        namespace=namespace,
        parameters=[{k: ParameterValue(v) for k, v in values.items() if v not in (None, [])}],
        additional_env=transport_variables() | allocator_variables(),
        respawn=IfCondition(given["respawn"]).evaluate(context),
        respawn_delay=1.0,
        on_exit=fail_if_it_died,
        output="screen",
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=["-d", str(config_folder() / "segment.rviz")],
        condition=IfCondition(given["rviz"]),
    )
    # If RViz is not installed, launch gives up, and would leave an earlier node running.
    return [rviz, segmentation]


def fail_if_it_died(event: ProcessExited, context: LaunchContext) -> None:
    """Makes launch's exit code 1. Raising would also stop the rest of the robot's nodes."""
    if event.returncode and not context.is_shutdown:
        text = f"The segmentation node died with exit code {event.returncode}."
        context.asyncio_loop.call_exception_handler({"message": text})


def config_file(name: str) -> Path:
    """launch_ros would only warn of a missing file, and start the node on its defaults."""
    for path in (Path(name).expanduser(), config_folder() / name):
        if path.is_file():
            return path
    raise UserError(f"There is no config file '{name}', here or in {config_folder()}.")
