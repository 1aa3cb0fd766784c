"""The kinds of error, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input or set-up. Its message names the cause and is shown without a traceback."""


class UnusableFrame(UserError):
    """One image cannot be used. A stream skips it and carries on."""


class BackendError(RuntimeError):
    """The back end failed or hangs while running. The next frame would fare no better."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a wrong name: the nearest right one, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    advice = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return UserError(f"Unknown {kind} '{name}'. {advice}Choose from: {', '.join(names) or 'none'}.")


def many_problems(headline: str, problems: Sequence[str], shown: int = 30) -> UserError:
    """One error that lists several faults, so that they can be mended in one go."""
    lines = [f"{headline}:", *(f"  {problem}" for problem in problems[:shown])]
    if len(problems) > shown:
        lines.append(f"  ... and {len(problems) - shown} more")
    return UserError("\n".join(lines))
