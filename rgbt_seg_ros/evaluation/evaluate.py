"""Scores models, or a folder of predictions, on a dataset split."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..datasets import Dataset, Sample
from ..errors import many_problems, unknown_name
from ..sensors.geometry import size_of
from ..sensors.image_files import images_by_stem, read_labels
from .overlap import ahead
from .tally import Mask, Observation, Tally


def evaluate(
    dataset: Dataset,
    samples: Sequence[Sample],
    tally: Tally,
    sensors: str = "both",
    predictions: Path | None = None,
) -> Iterator[None]:
    """Fills `tally`, and yields after each frame. `predictions` serve a contender with no model."""
    if sensors not in (choices := ("both", "rgb", dataset.modality)):
        raise unknown_name("choice of sensors", sensors, choices)
    files = _prediction_files(predictions, samples) if predictions else {}

    def read(sample: Sample) -> Observation:
        with tally.timings.measure("Read and decode"):
            frame = sample.read()
            stored = Mask(read_labels(files[sample.name])) if files else None
        rgb = frame.rgb if sensors in ("both", "rgb") else None
        aux = frame.aux if sensors != "rgb" else None
        return Observation(sample.name, [stored], rgb, aux, frame.labels)

    def segment(seen: Observation) -> Observation:
        assert seen.truth is not None
        masks, size = [], size_of(seen.truth)
        thermal, depth = (None, seen.aux) if dataset.modality == "depth" else (seen.aux, None)
        for contender in (standing.contender for standing in tally.standings):
            if contender.segmenter is None:
                masks.append(seen.masks[0])
                continue
            with tally.timings.measure(f"Segment: {contender.name}"):
                result = contender.segmenter(seen.rgb, thermal, depth, size=size)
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
