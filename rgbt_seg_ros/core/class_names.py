"""What labelling tools call the background, and the pixels to ignore."""

_BACKGROUND = {"background", "bg", "unlabeled", "unlabelled"}
_IGNORE = {"ignore", "ignored"}


def plain_name(name: str) -> str:
    """For comparing: `Car stop` is `car_stop`, and labelme's `_background_` is `background`."""
    return name.lower().replace(" ", "_").replace("-", "_").strip("_")


def means_background(name: str) -> bool:
    return plain_name(name) in _BACKGROUND


def means_ignore(name: str) -> bool:
    return plain_name(name) in _IGNORE
