"""What `evaluate` and `replay` share: their models, their thresholds, and how they print."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from ..evaluation.summary import Evaluation

Item = TypeVar("Item")

THRESHOLD_MISSED = 3

_MODEL_HELP = "A shipped model's name, or a model file. Default: street, or indoor for depth."
_EXITS = f"Exit with {THRESHOLD_MISSED} if"
_LOG_PERIOD_S = 10

OneModel = Annotated[str | None, typer.Option("--model", help=_MODEL_HELP)]
Models = Annotated[
    list[str] | None, typer.Option("--model", help=f"{_MODEL_HELP} Repeat it to compare models.")
]
Rig = Annotated[Path | None, typer.Option(help="A rig file, for cameras with different views.")]
Aligned = Annotated[
    bool, typer.Option("--aligned", help="The images match edge to edge despite their aspects.")
]
MinMiou = Annotated[float | None, typer.Option(help=f"{_EXITS} the mIoU, in percent, is lower.")]
MinIou = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS=PERCENT", help=f"{_EXITS} this class's IoU is lower. Repeatable."),
]

log = logging.getLogger(__name__)


def with_progress(items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
    """A bar on a terminal, and otherwise a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, doing, total, console=Console(stderr=True), transient=True)
        return
    logged = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - logged > _LOG_PERIOD_S:
            log.info("%s: %d%%", doing, min(100 * done // total, 100))
            logged = time.monotonic()


def print_result(result: "Evaluation", headline: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.summary))
        return
    from rich.console import Console

    from ..evaluation.summary import box_table, score_table

    print(headline)
    if result.tally.models[0].scores():
        Console().print(score_table(result.tally))
    if result.tally.models[0].boxes.frames:
        Console().print(box_table(result.tally))


def enforce(result: "Evaluation") -> None:
    if result.missed:
        log.error("Threshold missed. %s", " ".join(result.missed))
        raise typer.Exit(THRESHOLD_MISSED)
