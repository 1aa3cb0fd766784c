"""What a command does before it loads torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rgbt_seg_ros.core.errors import UserError


@contextmanager
def training_extra() -> Iterator[None]:
    """Around the imports that need the `train` extra."""
    _spin_briefly()
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This command needs {error.name}. In the checkout, run: pip install '.[train]'"
        ) from error


def _spin_briefly() -> None:
    """OpenMP reads this once, as torch loads.

    After each parallel section, GNU OpenMP's threads wait for each other by spinning, 300,000 times
    by default. Where two share a core, as on a busy machine, the one that spins keeps the other
    from finishing, and every section costs milliseconds.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
