"""A run's result as JSON and as a table, and the thresholds that it has to meet."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.table import Table
from rich.text import Text

from ..core.errors import UserError, unknown_name
from .tally import ModelScores, Tally


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    """What `--json` prints."""
    tally: Tally
    missed: list[str]
    """The thresholds that were not met, in words."""


def summarise(tally: Tally) -> dict[str, Any]:
    """The first source's figures, and under `models` everyone's if there are several."""
    each = [_figures(scored) for scored in tally.models]
    return each[0] | ({"models": each} if len(each) > 1 else {})


def score_table(tally: Tally) -> Table:
    table = Table("Class", box=None, header_style="bold", pad_edge=False)
    scores = []
    for scored in tally.models:
        if score := scored.scores():
            scores.append(score)
            title = f"{scored.source.name}\n" if len(tally.models) > 1 else ""
            table.add_column(Text(f"{title}IoU"), justify="right")
            table.add_column("Accuracy", justify="right")
    for name in tally.classes:
        values = (v for score in scores for v in (score.iou[name], score.accuracy[name]))
        table.add_row(Text(name), *("-" if v is None else f"{v:.2f}" for v in values))
    table.add_row("mean", *(f"{v:.2f}" for s in scores for v in (s.miou, s.macc)), style="bold")
    table.add_row("all pixels", *(v for s in scores for v in ("", f"{s.pixel_accuracy:.2f}")))
    return table


def box_table(tally: Tally) -> Table:
    table = Table("Model", "Class", "Found", "False a frame", box=None, pad_edge=False)
    for model in tally.models:
        figures = model.boxes.figures()
        for name, found in figures["found"].items():
            share, false = "-" if found is None else f"{found:.1f}", figures["false_by_class"][name]
            table.add_row(Text(model.source.name), Text(name), share, f"{false:.2f}")
    return table


@dataclass(frozen=True)
class Threshold:
    class_name: str | None
    """None stands for the mean."""
    minimum: float

    def failure(self, scored: ModelScores) -> str | None:
        scores, name = scored.scores(), self.class_name
        what = "mIoU" if name is None else f"The IoU of {name}"
        value = None if scores is None else scores.miou if name is None else scores.iou[name]
        if value is None:
            return f"{what} cannot be checked: the labels hold no such pixel."
        return f"{what} is {value:.2f}, under {self.minimum:g}." if value < self.minimum else None


def missed(thresholds: Sequence[Threshold], tally: Tally) -> list[str]:
    return [text for limit in thresholds if (text := limit.failure(tally.models[0]))]


def parse_thresholds(
    min_miou: float | None, min_iou: Sequence[str], classes: Sequence[str]
) -> list[Threshold]:
    thresholds = [] if min_miou is None else [Threshold(None, min_miou)]
    for text in min_iou:
        name, _, number = text.rpartition("=")
        try:
            thresholds.append(Threshold(name, float(number)))
        except ValueError as error:
            raise UserError(f"--min-iou takes CLASS=PERCENT, not '{text}'.") from error
        if name not in classes:
            raise unknown_name("class", name, classes)
    for minimum in (threshold.minimum for threshold in thresholds):
        # 0.6 meant as 60% would pass every model.
        if math.isnan(minimum) or minimum < 0 or 0 < minimum < 1:
            raise UserError(f"Thresholds are in percent, such as 60, and cannot be {minimum:g}.")
    return thresholds


def _figures(scored: ModelScores) -> dict[str, Any]:
    figures: dict[str, Any] = {"model": scored.source.name}
    if segmenter := scored.source.segmenter:
        figures |= {"backend": segmenter.backend.name, "precision": segmenter.backend.precision}
    if scores := scored.scores():
        figures |= asdict(scores) | {"labelled_without_mask": scored.unmasked}
    return figures | (scored.boxes.figures() if scored.boxes.frames else {})
