"""Image files in, label images and overlays out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from warnings import catch_warnings, simplefilter

import numpy as np
from PIL import Image

from ..core.background import ahead
from ..core.errors import UserError, many_problems
from ..core.files import refuse_overwrite
from ..core.modalities import DEFAULT_MODALITY, one_given
from ..core.progress import Progress, quietly
from ..datasets.own import checked_depth_scale, depth_scale_of
from ..inference.segmentation import Segmentation
from ..inference.segmenter import Segmenter
from ..models.model import load_model
from ..sensors.geometry import size_of
from ..sensors.image_files import images_by_stem, read_aux, read_rgb, write_image
from ..stream.comparison import Comparison
from ..stream.decoder import Decoder, Picture
from .models import open_models

log = logging.getLogger(__name__)

_SMALL_PIXELS = 4_000_000
"""About eight frames are in flight while they are read ahead and written behind."""


@dataclass(frozen=True)
class Job:
    rgb: Path | None
    aux: Path | None
    labels: Path
    overlay: Path


def predict(
    out: Path,
    rgb: Path | None = None,
    thermal: Path | None = None,
    depth: Path | None = None,
    *,
    depth_scale: float | None = None,
    model: str | Path | None = None,
    backend: str = "auto",
    precision: str = "auto",
    rig: Path | None = None,
    aligned: bool = False,
    overwrite: bool = False,
    progress: Progress = quietly,
) -> list[Job]:
    """Each input is a file or a folder. Gives the files that were read and written."""
    second = one_given(thermal, depth)
    if not (rgb or second):
        raise UserError("There is nothing to segment. Give --rgb, and --thermal or --depth.")
    jobs = _plan(rgb, thermal or depth, out)
    inputs = {path.resolve() for job in jobs for path in (job.rgb, job.aux) if path}
    for target in (path for job in jobs for path in (job.labels, job.overlay)):
        if target.resolve() in inputs:
            raise UserError(f"{target} is one of the inputs. Choose another place for --out.")
        refuse_overwrite(target, overwrite)
    if depth:
        depth_scale = checked_depth_scale(depth_scale) or depth_scale_of(depth)
    modality = next(iter(second), DEFAULT_MODALITY)
    if model and not second:
        modality = load_model(model).card.modality
    open_model = partial(Segmenter, backend=backend, precision=precision, rig=rig, aligned=aligned)
    with open_models([model] if model else [], modality, open_model) as (source,):
        assert source.segmenter
        return list(progress(_run(source.segmenter, jobs, depth_scale), len(jobs), "Segmenting"))


def _plan(rgb: Path | None, aux: Path | None, out: Path) -> list[Job]:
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


def _run(segmenter: Segmenter, jobs: Sequence[Job], depth_scale: float | None) -> Iterator[Job]:
    """Yields each job once its files are written. Large frames are held one at a time."""

    def read(job: Job) -> tuple[Job, np.ndarray | None, np.ndarray | None]:
        aux = read_aux(job.aux, segmenter.card.modality, depth_scale) if job.aux else None
        return job, read_rgb(job.rgb) if job.rgb else None, aux

    def segment(read: tuple[Job, np.ndarray | None, np.ndarray | None]) -> tuple[Job, Segmentation]:
        job, rgb, aux = read
        try:
            if aux is not None:
                aux = _vetted(segmenter, job, rgb, aux)
            return job, segmenter.segment(rgb, aux)
        except UserError as error:
            raise UserError(f"Cannot segment {job.rgb or job.aux}. {error}") from error

    def write(done: tuple[Job, Segmentation]) -> Job:
        job, result = done
        write_image(job.labels, result.labels)
        write_image(job.overlay, result.overlay())
        return job

    group: Iterable[Job]
    for small, group in groupby(jobs, _is_small):
        if small:
            yield from ahead(write, map(segment, ahead(read, group)))
        else:
            yield from (write(segment(read(job))) for job in group)


def _vetted(
    segmenter: Segmenter, job: Job, rgb: np.ndarray | None, aux: np.ndarray
) -> np.ndarray | None:
    """The second image, unless the node's checks speak against it and RGB can do without it."""
    card = segmenter.card
    plane, rig = segmenter.preprocessor.checked(aux, None if rgb is None else size_of(rgb))
    picture = Decoder(card.modality, depth_range_m=card.depth_range_m).assess(plane, 0)
    why = picture.fault[1] if picture.fault else None
    if rgb is not None and not why:
        found = Comparison(Picture(rgb), picture, card.modality, card.depth_range_m).agreement(rig)
        why = found.why if found.verdict.is_against else None
    if not why:
        return picture.pixels
    dispensable = rgb is not None and card.single_sensor
    outcome = "It is left out" if dispensable else "Do not trust the mask"
    log.warning("Warning: %s %s. %s.", job.aux, why, outcome)
    return None if dispensable else picture.pixels


def _is_small(job: Job) -> bool:
    return all(_pixels_in(path) <= _SMALL_PIXELS for path in (job.rgb, job.aux) if path)


def _pixels_in(path: Path) -> int:
    """From its header. An array file has at most one a byte, and a broken file is named later."""
    try:
        with catch_warnings():
            simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path) as image:
                return image.width * image.height
    except (OSError, ValueError, Image.DecompressionBombError):
        return path.stat().st_size
