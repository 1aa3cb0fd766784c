"""What labelling tools call the background, the pixels to ignore, and people."""

from collections.abc import Sequence

_BACKGROUND = {"background", "bg", "unlabeled", "unlabelled"}
_IGNORE = {"ignore", "ignored"}


def plain_name(name: str) -> str:
    """For comparing: `Car stop` is `car_stop`, and labelme's `_background_` is `background`."""
    return name.lower().replace(" ", "_").replace("-", "_").strip("_")


def means_background(name: str) -> bool:
    return plain_name(name) in _BACKGROUND


def means_ignore(name: str) -> bool:
    return plain_name(name) in _IGNORE


def person_among(classes: Sequence[str]) -> int | None:
    """The id of the class for people, however its name is spelt."""
    return next((label for label, name in enumerate(classes) if plain_name(name) == "person"), None)
