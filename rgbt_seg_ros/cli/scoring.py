"""What `evaluate` and `replay` share: their models, their thresholds, and how they print."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ..errors import UserError

if TYPE_CHECKING:
    from ..evaluation.summary import Threshold
    from ..evaluation.tally import Contender, Tally
    from ..segmenter import Segmenter

Item = TypeVar("Item")

THRESHOLD_MISSED = 3
DEFAULT_MODELS = {"thermal": "street", "depth": "indoor"}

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


@contextmanager
def open_contenders(
    models: Sequence[str], modality: str, open_model: Callable[[str], "Segmenter"]
) -> Iterator[list["Contender"]]:
    from ..allocator import keep_freed_memory
    from ..evaluation.tally import Contender

    keep_freed_memory()
    names = [Path(model).stem for model in models]
    if len(set(names)) < len(names):
        names = [f"{number}: {model}" for number, model in enumerate(models, 1)]
    with ExitStack() as stack:
        contenders = []
        for name, model in zip(names, models, strict=True):
            segmenter = stack.enter_context(open_model(model))
            if segmenter.card.modality != modality:
                raise UserError(
                    f"The model '{name}' takes RGB and {segmenter.card.modality}, not {modality}. "
                    f"The shipped model for {modality} is '{DEFAULT_MODELS[modality]}'."
                )
            contenders.append(Contender(name, segmenter.card, segmenter))
        yield contenders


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


def print_result(tally: "Tally", summary: dict[str, Any], headline: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
        return
    from rich.console import Console

    from ..evaluation.summary import score_table

    print(headline)
    if tally.standings[0].scores():
        Console().print(score_table(tally))


def enforce(thresholds: Sequence["Threshold"], tally: "Tally") -> None:
    failures = [text for limit in thresholds if (text := limit.failure(tally.standings[0]))]
    if failures:
        log.error("Threshold missed. %s", " ".join(failures))
        raise typer.Exit(THRESHOLD_MISSED)
