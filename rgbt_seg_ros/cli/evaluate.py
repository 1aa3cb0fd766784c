"""`rgbt-seg evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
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
    from ..datasets import open_dataset
    from ..evaluation.evaluate import evaluate as run
    from ..evaluation.summary import parse_thresholds, summarise
    from ..evaluation.tally import Contender, Tally
    from ..files import refuse_overwrite
    from ..segmenter import Segmenter

    if predictions and (model or sensors != "both"):
        raise UserError("--predictions runs no model, so it goes without --model and --sensors.")
    if report:
        if report.is_dir():
            raise UserError(f"--report names a file, and {report} is a folder.")
        refuse_overwrite(report, overwrite)
    dataset = open_dataset(data, aux_folder)
    samples = dataset.samples(split)
    thresholds = parse_thresholds(min_miou, min_iou or [], dataset.classes)
    models = [] if predictions else model or [scoring.DEFAULT_MODELS[dataset.modality]]
    open_model = partial(Segmenter, backend=backend, precision=precision)
    with scoring.open_contenders(models, dataset.modality, open_model) as running:
        contenders = [Contender(predictions.resolve().name)] if predictions else running
        tally = Tally(contenders, dataset.classes, dataset.palette, dataset.modality, bool(report))
        steps = run(dataset, samples, tally, sensors, predictions)
        frames = sum(1 for _ in scoring.with_progress(steps, len(samples), "Scoring"))
    if not tally.standings[0].scores():
        raise UserError(f"The split '{split}' of {data} has no labelled pixel to score.")

    title = f"{dataset.root.resolve().name}/{split}"
    if report:
        from ..evaluation.report import write_report

        facts = {"Dataset": title, "Sensors": sensors, "Rendering": aux_folder or "the default"}
        write_report(report, title, tally, facts)
    scoring.print_result(
        tally, summarise(tally), f"{frames} frames of {title}, in percent", as_json
    )
    scoring.enforce(thresholds, tally)
