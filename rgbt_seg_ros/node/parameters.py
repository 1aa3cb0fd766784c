"""`Settings` as typed, described and validated ROS parameters."""

import sys
from collections.abc import Iterable
from dataclasses import Field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from ..core.errors import UserError, unknown_name
from ..core.modalities import MODALITIES
from ..stream.parameter_files import matching_parameters, with_files_beside
from ..stream.settings import NAMES, Settings, unknown_parameters

_ARRAY_TYPES: dict[Any, Parameter.Type] = {
    tuple[int, ...]: Parameter.Type.INTEGER_ARRAY,
    tuple[str, ...]: Parameter.Type.STRING_ARRAY,
}
_QOS_CHOICES = {
    "reliability": ("reliable", "best_effort", "system_default"),
    "durability": ("volatile", "transient_local", "system_default"),
    "history": ("keep_last", "keep_all", "system_default"),
}


def declare_settings(node: Node) -> list[str]:
    """Gives a warning for each name that the user set and that is not a parameter.

    The user's values pass through `Settings` first, so that 1 serves for 1.0 and a mistake gets
    the same message as it would in bag replay.
    """
    # rclpy has no public way to list these without declaring them, and `[]` crashes that.
    given = node._parameter_overrides
    values = _with_files_beside_configs(node, plain_values(given.values()))
    values.setdefault("model", _default_model(node))
    settings = Settings(**values)
    for name, parameter in given.items():
        if name.startswith("qos_overrides."):
            _check_qos_override(name, parameter.value)
            node.declare_parameter(name, parameter.value, ParameterDescriptor(read_only=True))
    # rclpy has declared use_sim_time already.
    for setting in (each for each in fields(settings) if not node.has_parameter(each.name)):
        value, array_type = getattr(settings, setting.name), _ARRAY_TYPES.get(setting.type)
        # rclpy cannot infer the type of an empty list.
        node.declare_parameter(
            setting.name, array_type or value, _descriptor(setting), ignore_override=True
        )
        if array_type:
            node.set_parameters([Parameter(setting.name, array_type, list(value))])
    return [str(error) for error in unknown_parameters(given)]


def read_settings(node: Node, changes: Iterable[Parameter] = ()) -> Settings:
    return Settings(**plain_values([*node.get_parameters(list(NAMES)), *changes]))


def plain_values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """The values of those that are settings, with lists where rclpy has arrays."""
    return {
        p.name: list(p.value) if p.type_ in _ARRAY_TYPES.values() else p.value
        for p in parameters
        if p.name in NAMES and p.value is not None
    }


def _default_model(node: Node) -> str:
    """That of the second camera whose topic was given."""
    remapped = (
        sensor.default_model
        for kind, sensor in MODALITIES.items()
        if node.resolve_topic_name(topic := f"{kind}/image")
        != node.resolve_topic_name(topic, only_expand=True)
    )
    return next(remapped, Settings.model)


def _with_files_beside_configs(node: Node, values: dict[str, Any]) -> dict[str, Any]:
    """rclpy does not say which file a value came from, so the files are read again."""
    found = dict(values)
    for path in (Path(word) for flag, word in pairwise(sys.argv) if flag == "--params-file"):
        written = matching_parameters(path, node.get_fully_qualified_name())
        in_force = {name: value for name, value in written.items() if values.get(name) == value}
        found |= with_files_beside(path, in_force)
    return found


def _check_qos_override(name: str, value: object) -> None:
    """rclpy would raise on a wrong one only when it comes to use it."""
    policy = name.rpartition(".")[2]
    if choices := _QOS_CHOICES.get(policy):
        if str(value).lower() not in choices:
            raise unknown_name(f"QoS override for {policy}", str(value), choices)
    elif policy == "depth" and (type(value) is not int or value < 1):
        raise UserError(f"{name} must be a whole number above 0, not {value!r}.")


def _descriptor(setting: Field) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=setting.metadata["text"])
    if choices := setting.metadata["choices"]:
        descriptor.additional_constraints = f"One of: {', '.join(choices)}"
    if (limits := setting.metadata["limits"]) and setting.type is int:
        descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1])]
    elif limits:
        low, high = map(float, limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
