"""PyYAML's safe loader, made to refuse what it would misread or never finish."""

from collections.abc import Iterator
from typing import Any

import yaml

from .errors import UserError, shortened

MAX_DEPTH, MAX_VALUES = 32, 100_000
_CHARACTERS_A_VALUE = 16
"""A long text counts as several values, or aliases could repeat it into gigabytes."""


def yaml_documents(content: bytes | str, source: object) -> Iterator[Any]:
    """Each is parsed only when it is asked for. `source` names the text in errors."""
    try:
        yield from yaml.load_all(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = shortened(", ".join(filter(None, (error.context, error.problem))), 300)
        raise UserError(f"{source} is not valid YAML{line}: {problem}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not valid YAML: it is not UTF-8 or UTF-16 text.") from error


class _Loader(yaml.SafeLoader):
    def __init__(self, content: bytes | str) -> None:
        super().__init__(content)
        self._depth = self._values = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}
        """The values and the levels in each finished node, with its aliases expanded."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, values_before = self.peek_event(), self._values
        self._depth += 1
        self._check_limits(self._depth, event.start_mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            # An unfinished node holds its own alias, and so has no end.
            values, levels = self._extents.get(node, (0, MAX_DEPTH + 1))
            self._values += values
        else:
            is_text = isinstance(node, yaml.ScalarNode)
            self._values += 1 + is_text * len(node.value) // _CHARACTERS_A_VALUE
            levels = 1 + max((self._extents[child][1] for child in _children(node)), default=0)
            self._extents[node] = self._values - values_before, levels
        self._check_limits(self._depth + levels, event.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in lines:
                    twice = f"the key '{key.value}' is given twice, first at line"
                    raise _error(f"{twice} {lines[key.value]}", key.start_mark)
                lines[key.value] = key.start_mark.line + 1
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:
            kind = node.tag.rpartition(":")[2].replace("timestamp", "date")
            text = f"'{shortened(str(node.value))}' is not a valid {kind}. If it is text, quote it"
            raise _error(text, node.start_mark) from error

    def _check_limits(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise _error(f"it is nested deeper than the limit of {MAX_DEPTH} levels", mark)
        if self._values > MAX_VALUES:
            raise _error(f"with its aliases, it is over the limit of {MAX_VALUES:,} values", mark)


# OpenCV tags the `rows`, `cols` and `data` of its matrices.
_Loader.add_multi_constructor(
    "tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, deep=True)
)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _error(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
