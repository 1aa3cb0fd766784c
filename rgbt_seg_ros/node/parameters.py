"""`Settings` as typed, described and validated ROS parameters."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from ..core.errors import UserError, unknown_name
from ..stream.parameter_files import matching_parameters, with_files_beside
from ..stream.settings import (
    NAMES,
    PAIR_NAMES,
    Settings,
    settings_by_pair,
    unknown_parameters,
)
from .inputs import resolved_topic

Change = Callable[[Mapping[str, Settings], Collection[str]], None]
"""Takes each pair's new settings, and the names that were set."""

_FIELDS = {setting.name: setting for setting in fields(Settings)}
_ARRAY_TYPES: dict[Any, Parameter.Type] = {
    tuple[int, ...]: Parameter.Type.INTEGER_ARRAY,
    tuple[str, ...]: Parameter.Type.STRING_ARRAY,
}
_QOS_CHOICES = {
    "reliability": ("reliable", "best_effort", "system_default"),
    "durability": ("volatile", "transient_local", "system_default"),
    "history": ("keep_last", "keep_all", "system_default"),
}


class Parameters:
    """`front.max_age` shows the value in force, and follows `max_age` until it is set itself.

    `change` is called before a new value counts, and may raise `UserError` to refuse it.
    """

    def __init__(self, node: Node, change: Change) -> None:
        self._node, self._change, self._is_showing = node, change, False
        # rclpy has no public way to list these without declaring them, and `[]` crashes that.
        overrides = node._parameter_overrides
        self._given = _with_files_beside_configs(node, _plain_values(overrides.values()))
        # Passing through `Settings` lets 1 serve for 1.0, and gives mistakes replay's messages.
        self.pairs = settings_by_pair(self._given, self._is_moved)
        self.typos = [str(e) for e in unknown_parameters(overrides, filter(None, self.pairs))]
        for name, parameter in overrides.items():
            if name.startswith("qos_overrides."):
                _check_qos_override(name, parameter.value)
                node.declare_parameter(name, parameter.value, ParameterDescriptor(read_only=True))
        self._show()
        node.add_on_set_parameters_callback(self._set)

    @property
    def autostart(self) -> bool:
        return self._given.get("autostart", Settings.autostart)

    def _set(self, changes: list[Parameter]) -> SetParametersResult:
        values = _plain_values(changes)
        if values and not self._is_showing:
            try:
                pairs = settings_by_pair(self._given | values, self._is_moved)
                self._change(pairs, values.keys())
            except Exception as error:  # No value may cost a running vehicle its node.
                return SetParametersResult(successful=False, reason=str(error))
            self.pairs, self._given = pairs, self._given | values
            self._show(but=values)
        return SetParametersResult(successful=True)

    def _show(self, but: Iterable[str] = ()) -> None:
        """Declares or updates the ROS parameters, except those that rclpy is about to set."""
        shared = self.pairs.get("") or Settings(
            **{name: self._given[name] for name in NAMES if name in self._given}
        )
        shown = {name: getattr(shared, name) for name in NAMES}
        for pair in filter(None, self.pairs):
            shown |= {f"{pair}.{name}": getattr(self.pairs[pair], name) for name in PAIR_NAMES}
        self._is_showing = True
        try:
            for name in (name for name in shown if name not in but):
                _show(self._node, name, shown[name])
        finally:
            self._is_showing = False

    def _is_moved(self, topic: str, usual: str) -> bool:
        node = self._node
        return resolved_topic(node, topic) != resolved_topic(node, usual, remapped=False)


def _show(node: Node, name: str, value: Any) -> None:
    setting = _FIELDS[name.rpartition(".")[2]]
    # rclpy cannot infer the type of an empty list.
    array_type = _ARRAY_TYPES.get(setting.type)
    parameter = Parameter(name, array_type, list(value) if array_type else value)
    if not node.has_parameter(name):  # rclpy has declared use_sim_time already.
        node.declare_parameter(
            name, array_type or value, _descriptor(setting), ignore_override=True
        )
    if _plain_values([node.get_parameter_or(name)]) != _plain_values([parameter]):
        node.set_parameters([parameter])


def _plain_values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """The values of those that may be settings, with lists where rclpy has arrays."""
    return {
        p.name: list(p.value) if p.type_ in _ARRAY_TYPES.values() else p.value
        for p in parameters
        if p.name.split(".", 1)[-1] in NAMES and p.value is not None
    }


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
