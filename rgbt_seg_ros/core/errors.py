"""The kinds of error, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input or set-up. Its message names the cause and is shown without a traceback."""


class UnusableFrame(UserError):
    """One image cannot be used. A stream skips it and carries on."""


class BackendError(RuntimeError):
    """The back end failed or hangs while running. The next frame would fare no better."""


def unknown_name(kind: str, name: str, known: Iterable[str], shown: int = 50) -> UserError:
    """The error for a wrong name, with the nearest right one and the choices."""
    names, name = sorted(known), shortened(name, 200)
    nearest = get_close_matches(name, names, n=1)
    advice = f"Did you mean '{nearest[0]}'? " if nearest else ""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    choices = ", ".join(names[:shown]) or "none"
    return UserError(f"Unknown {kind} '{name}'. {advice}Choose from: {choices}{more}.")


def shortened(text: str, length: int = 60) -> str:
    """A user's value, for quoting in a message."""
    return text if len(text) <= length else f"{text[:length]}..."


def describe_os_error(error: OSError) -> str:
    """Without Python's "[Errno 28]"."""
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}." if error.filename else f"{reason}."


def many_problems(headline: str, problems: Sequence[str], shown: int = 30) -> UserError:
    """One error that lists several faults, so that they can be mended in one go."""
    lines = [f"{headline}:", *(f"  {problem}" for problem in problems[:shown])]
    if len(problems) > shown:
        lines.append(f"  ... and {len(problems) - shown} more")
    return UserError("\n".join(lines))
