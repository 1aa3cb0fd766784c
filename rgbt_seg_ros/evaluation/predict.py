"""Image files in, label images and overlays out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UserError, many_problems
from ..segmentation import Segmentation
from ..segmenter import Segmenter
from ..sensors.image_files import images_by_stem, read_depth, read_rgb, read_thermal, write_image
from .overlap import ahead


@dataclass(frozen=True)
class Job:
    rgb: Path | None
    aux: Path | None
    labels: Path
    overlay: Path


def plan(rgb: Path | None, aux: Path | None, out: Path) -> list[Job]:
    """Two files are a pair whatever their names. In folders, names must match."""
    given = [path for path in (rgb, aux) if path is not None]
    for path in given:
        if not path.exists():
            raise UserError(f"There is no file or folder at {path}.")
    if len({path.is_dir() for path in given}) > 1:
        raise UserError(f"Give two files or two folders, not one of each: {rgb} and {aux}.")

    def files(path: Path | None) -> dict[str, Path]:
        if path is None:
            return {}
        found = images_by_stem(path) if path.is_dir() else {given[0].stem: path}
        if not found:
            raise UserError(f"{path} holds no images.")
        return found

    first, second = files(rgb), files(aux)
    both = first | second
    if first and second and (alone := sorted(first.keys() ^ second.keys())):
        problems = [f"{both[stem]} has no partner" for stem in alone]
        raise many_problems(f"The names in {rgb} and {aux} do not match", problems, shown=10)
    return [
        Job(
            first.get(stem),
            second.get(stem),
            out / f"labels/{stem}.png",
            out / f"overlay/{stem}.jpg",
        )
        for stem in both
    ]


def predict(segmenter: Segmenter, jobs: Sequence[Job], depth_scale: float | None) -> Iterator[Job]:
    """Yields each job once its files are written."""
    is_depth = segmenter.card.modality == "depth"

    def read(job: Job) -> tuple[Job, np.ndarray | None, np.ndarray | None]:
        aux = None
        if job.aux:
            aux = read_depth(job.aux, depth_scale) if is_depth else read_thermal(job.aux)
        return job, read_rgb(job.rgb) if job.rgb else None, aux

    def segment() -> Iterator[tuple[Job, Segmentation]]:
        for job, rgb, aux in ahead(read, jobs):
            try:
                yield job, segmenter(rgb, depth=aux) if is_depth else segmenter(rgb, aux)
            except UserError as error:
                raise UserError(f"Cannot segment {job.rgb or job.aux}. {error}") from error

    def write(done: tuple[Job, Segmentation]) -> Job:
        job, result = done
        write_image(job.labels, result.labels)
        write_image(job.overlay, result.overlay())
        return job

    return ahead(write, segment())
