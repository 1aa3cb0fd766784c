"""Scores models, or a folder of predictions, on a dataset split."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.background import ahead
from ..core.errors import UserError, many_problems, unknown_name
from ..core.files import refuse_overwrite
from ..core.progress import Progress, quietly
from ..datasets import Dataset, Sample, open_dataset
from ..evaluation.report import write_report
from ..evaluation.summary import Evaluation, missed, parse_thresholds, summarise
from ..evaluation.tally import Mask, MaskSource, Observation, Tally
from ..inference.segmenter import Segmenter
from ..models.model import load_model
from ..sensors.geometry import size_of
from ..sensors.image_files import images_by_stem, read_labels
from .models import open_models


def evaluate(
    data: Path | str,
    split: str = "test",
    models: Sequence[str | Path] = (),
    *,
    predictions: Path | None = None,
    sensors: str = "both",
    aux_folder: str | None = None,
    backend: str = "auto",
    precision: str = "auto",
    report: Path | None = None,
    min_miou: float | None = None,
    min_iou: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = quietly,
) -> Evaluation:
    """With neither `models` nor `predictions`, it scores the shipped model."""
    if predictions and (models or sensors != "both"):
        raise UserError("--predictions runs no model, so it goes without --model and --sensors.")
    if report:
        if report.is_dir():
            raise UserError(f"--report names a file, and {report} is a folder.")
        refuse_overwrite(report, overwrite)
    dataset = open_dataset(data, aux_folder)
    samples = dataset.samples(split)
    if dataset.annotation == "none":
        raise UserError(f"{data} has no labels to score against.")
    modality = dataset.modality
    if models and not dataset.has_aux:
        modality = load_model(models[0]).card.modality
    thresholds = parse_thresholds(min_miou, min_iou, dataset.classes)
    open_model = partial(Segmenter, backend=backend, precision=precision)
    with (
        nullcontext([MaskSource(predictions.resolve().name)])
        if predictions
        else open_models(models, modality, open_model)
    ) as sources:
        tally = Tally(
            sources,
            dataset.classes,
            dataset.palette,
            dataset.modality,
            bool(report),
            dataset.stands_for,
        )
        steps = score_samples(dataset, samples, tally, sensors, predictions)
        for _ in progress(steps, len(samples), "Scoring"):
            pass
    if tally.models[0].matrix.counts.any():
        tally.models[0].matrix.scores()  # Refuses labels of one class alone.
    if not (tally.models[0].scores() or tally.models[0].boxes.frames):
        raise UserError(f"The split '{split}' of {data} has no labelled pixel to score.")
    if report:
        title = f"{dataset.root.resolve().name}/{split}"
        facts = {"Dataset": title, "Sensors": sensors, "Rendering": aux_folder or "the default"}
        write_report(report, title, tally, facts)
    return Evaluation(summarise(tally), tally, missed(thresholds, tally))


def score_samples(
    dataset: Dataset,
    samples: Sequence[Sample],
    tally: Tally,
    sensors: str = "both",
    predictions: Path | None = None,
) -> Iterator[None]:
    """Fills `tally`, and yields after each frame. `predictions` serve a source with no model."""
    if sensors not in (choices := ("both", "rgb", dataset.modality)):
        raise unknown_name("choice of sensors", sensors, choices)
    files = _prediction_files(predictions, samples) if predictions else {}

    def read(sample: Sample) -> Observation:
        with tally.timings.measure("Read and decode"):
            frame = sample.read()
            stored = Mask(read_labels(files[sample.name])) if files else None
        rgb = frame.rgb if sensors in ("both", "rgb") else None
        aux = frame.aux if sensors != "rgb" and dataset.has_aux else None
        return Observation(sample.name, [stored], rgb, aux, frame.labels, boxes=frame.boxes)

    def segment(seen: Observation) -> Observation:
        assert seen.truth is not None
        masks, size = [], size_of(seen.truth)
        for source in (scored.source for scored in tally.models):
            if source.segmenter is None:
                masks.append(seen.masks[0])
                continue
            with tally.timings.measure(f"Segment: {source.name}"):
                result = source.segmenter.segment(seen.rgb, seen.aux, size=size)
            masks.append(Mask(result.labels, result.confidence))
        return replace(seen, masks=masks)

    def score(seen: Observation) -> None:
        with tally.timings.measure("Score"):
            tally.add(seen)

    with dataset.reporting_all_faults(samples):
        yield from ahead(score, map(segment, ahead(read, samples)), threads=1)


def _prediction_files(folder: Path, samples: Sequence[Sample]) -> dict[str, Path]:
    """`folder` may also be what `predict` wrote, with the label images one level down."""
    files = images_by_stem(folder)
    if not files and (folder / "labels").is_dir():
        files = images_by_stem(folder / "labels")
    if missing := [sample.name for sample in samples if sample.name not in files]:
        headline = f"{folder} has no prediction for {len(missing)} of the {len(samples)} frames"
        raise many_problems(headline, missing, shown=10)
    return files
