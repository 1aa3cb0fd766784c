"""`rgbt-seg evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from . import options, scoring

commands = typer.Typer()


@commands.command()
def evaluate(
    data: options.Data,
    split: options.Split = "test",
    model: scoring.Models = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Score this folder of label images, named as the frames.")
    ] = None,
    sensors: Annotated[
        str, typer.Option(help="What the model sees: both, or rgb, thermal or depth alone.")
    ] = "both",
    aux_folder: Annotated[
        str | None,
        typer.Option(
            help="Another rendering of the second sensor. Frames without it are left out."
        ),
    ] = None,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    report: Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")] = None,
    min_miou: scoring.MinMiou = None,
    min_iou: scoring.MinIou = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model, or a folder of predictions, on a dataset split."""
    from ..tools.evaluate import evaluate as run

    result = run(
        data,
        split,
        model or (),
        predictions=predictions,
        sensors=sensors,
        aux_folder=aux_folder,
        backend=backend,
        precision=precision,
        report=report,
        min_miou=min_miou,
        min_iou=min_iou or (),
        overwrite=overwrite,
        progress=scoring.with_progress,
    )
    headline = f"{result.summary['frames']} frames of {data.resolve().name}/{split}, in percent"
    scoring.print_result(result, headline, as_json)
    scoring.enforce(result)
