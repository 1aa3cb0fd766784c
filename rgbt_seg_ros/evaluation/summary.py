"""A run's result as JSON and as a table, and the thresholds that it has to meet."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.table import Table
from rich.text import Text

from ..errors import UserError, unknown_name
from .tally import Standing, Tally


def summarise(tally: Tally) -> dict[str, Any]:
    """The first contender's figures, and under `models` everyone's if there are several."""
    each = [_figures(standing) for standing in tally.standings]
    return each[0] | ({"models": each} if len(each) > 1 else {})


def score_table(tally: Tally) -> Table:
    table = Table("Class", box=None, header_style="bold", pad_edge=False)
    scores = []
    for standing in tally.standings:
        if score := standing.scores():
            scores.append(score)
            title = f"{standing.contender.name}\n" if len(tally.standings) > 1 else ""
            table.add_column(Text(f"{title}IoU"), justify="right")
            table.add_column("Accuracy", justify="right")
    for name in tally.classes:
        values = (v for score in scores for v in (score.iou[name], score.accuracy[name]))
        table.add_row(Text(name), *("-" if v is None else f"{v:.2f}" for v in values))
    table.add_row("mean", *(f"{v:.2f}" for s in scores for v in (s.miou, s.macc)), style="bold")
    table.add_row("all pixels", *(v for s in scores for v in ("", f"{s.pixel_accuracy:.2f}")))
    return table


@dataclass(frozen=True)
class Threshold:
    class_name: str | None
    """None stands for the mean."""
    minimum: float

    def failure(self, standing: Standing) -> str | None:
        scores, name = standing.scores(), self.class_name
        what = "mIoU" if name is None else f"The IoU of {name}"
        value = None if scores is None else scores.miou if name is None else scores.iou[name]
        if value is None:
            return f"{what} cannot be checked: the labels hold no such pixel."
        return f"{what} is {value:.2f}, under {self.minimum:g}." if value < self.minimum else None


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


def _figures(standing: Standing) -> dict[str, Any]:
    figures: dict[str, Any] = {"model": standing.contender.name}
    if segmenter := standing.contender.segmenter:
        figures |= {"backend": segmenter.backend.name, "precision": segmenter.backend.precision}
    if scores := standing.scores():
        figures |= asdict(scores) | {"labelled_without_mask": standing.unmasked}
    return figures
