"""ROS parameter files, read by ROS's own matching rules. Needs none of pip's packages."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.files import read_yaml

NODE_NAME = "segmentation_node"

_FILE_PARAMETERS = ("model", "rig")
_DEEPEST = 8


def node_parameters(path: Path, namespace: str | None = None) -> dict[str, Any]:
    """The parameters for our node. With no namespace, the only one that the file is meant for."""
    sections = _sections(path)
    namespace = _only_namespace(path, list(sections)) if namespace is None else namespace
    node = f"/{namespace.strip('/')}/{NODE_NAME}".replace("//", "/")
    if not any(_matches(key, node) for key in sections):
        raise UserError(
            f"{path} has nothing for the node {node}. Its 'ros__parameters' are under: "
            f"{', '.join(sections) or 'no key'}. Put them under /** or {node}."
        )
    return with_files_beside(path, matching_parameters(path, node))


def matching_parameters(path: Path, node: str) -> dict[str, Any]:
    """From every section that matches the node's full name; a later one wins."""
    fitting = (values for key, values in _sections(path).items() if _matches(key, node))
    return {name: value for values in fitting for name, value in values.items()}


def with_files_beside(path: Path, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A relative `model` or `rig` that lies beside the parameter file becomes that file's path."""
    found = dict(parameters)
    for key, value in parameters.items():
        if (name := key.rpartition(".")[2]) not in _FILE_PARAMETERS:
            continue
        # A bare word is the name of a shipped model.
        is_path = isinstance(value, str) and (name == "rig" or "." in value or "/" in value)
        if is_path and (beside := path.absolute().parent / str(value)).is_file():
            found[key] = str(beside)
    return found


def _matches(key: str, node: str) -> bool:
    """`/*` stands for one part of a name, and `/**` for any number."""
    wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
    pattern = "".join(wildcards.get(part, f"/{re.escape(part)}") for part in key.split("/")[1:])
    return re.fullmatch(pattern, node) is not None


def _only_namespace(path: Path, keys: list[str]) -> str:
    named, by_wildcard = set[str](), set[str]()
    for key in keys:
        *parents, last = key.split("/")[1:]
        namespace = "/" + "/".join("any" if p == "*" else p for p in parents if p != "**")
        if last in (NODE_NAME, "*", "**"):
            (named if last == NODE_NAME and "**" not in parents else by_wildcard).add(namespace)
    # What every node shares is no rival to a section that names ours.
    fitting = sorted(named | (by_wildcard - {"/"} if named else by_wildcard))
    if len(fitting) > 1:
        raise UserError(
            f"{path} fits nodes in several namespaces ({', '.join(fitting)}). "
            "Choose one with --namespace."
        )
    return fitting[0] if fitting else "/"


def _sections(path: Path) -> dict[str, dict[str, Any]]:
    """The parameters by node name or pattern, in the file's order."""
    sections: dict[str, dict[str, Any]] = {}
    for key, parameters in _nodes(read_yaml(path), ""):
        sections.setdefault(key, {}).update(_flattened(parameters, ""))
    return sections


def _nodes(tree: dict, name: str) -> Iterator[tuple[str, dict]]:
    """Namespaces may be nested keys."""
    for key, branch in tree.items():
        if isinstance(branch, dict) and key == "ros__parameters" and name:
            yield name, branch
        elif isinstance(branch, dict) and name.count("/") < _DEEPEST:
            yield from _nodes(branch, f"{name}/{str(key).strip('/')}")


def _flattened(tree: dict, prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested keys make a name with dots."""
    for key, value in tree.items():
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
