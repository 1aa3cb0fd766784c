"""Users' keys and values into frozen dataclasses, with errors that name the key."""

from dataclasses import is_dataclass
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from rgbt_seg_ros.core.errors import many_problems, unknown_name

Settings = TypeVar("Settings")


def parse_settings(kind: type[Settings], values: dict[str, Any], prefix: str = "") -> Settings:
    _refuse_unknown_keys(kind, values, prefix)
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        problems = [f"{prefix}{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise many_problems("The recipe has wrong values", problems) from error


def _refuse_unknown_keys(kind: Any, values: dict[str, Any], prefix: str) -> None:
    known = get_type_hints(kind)
    for key, value in values.items():
        if key not in known:
            raise unknown_name("recipe key", f"{prefix}{key}", (prefix + name for name in known))
        if is_dataclass(known[key]) and isinstance(value, dict):
            _refuse_unknown_keys(known[key], value, f"{prefix}{key}.")
