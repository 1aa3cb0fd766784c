"""`rgbt-seg predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from . import options, scoring

commands = typer.Typer()


@commands.command()
def predict(
    out: Annotated[Path, typer.Option(help="Gets labels/STEM.png and overlay/STEM.jpg.")],
    rgb: Annotated[Path | None, typer.Option(help="An RGB image, or a folder of them.")] = None,
    thermal: Annotated[Path | None, typer.Option(help="A thermal image or folder.")] = None,
    depth: Annotated[Path | None, typer.Option(help="A depth image or folder.")] = None,
    depth_scale: Annotated[
        float | None,
        typer.Option(help="Metres in one stored unit, if not 16-bit millimetres or float metres."),
    ] = None,
    model: scoring.OneModel = None,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    rig: scoring.Rig = None,
    aligned: scoring.Aligned = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Segment image files. Either sensor may be left out."""
    from ..datasets.own import checked_depth_scale, depth_scale_of
    from ..evaluation import predict as files
    from ..files import refuse_overwrite
    from ..models.model import load_model
    from ..segmenter import Segmenter

    if thermal and depth:
        raise UserError("Give --thermal or --depth, not both.")
    if not (rgb or thermal or depth):
        raise UserError("There is nothing to segment. Give --rgb, and --thermal or --depth.")
    jobs = files.plan(rgb, thermal or depth, out)
    inputs = {path.resolve() for job in jobs for path in (job.rgb, job.aux) if path}
    for target in (path for job in jobs for path in (job.labels, job.overlay)):
        if target.resolve() in inputs:
            raise UserError(f"{target} is one of the inputs. Choose another place for --out.")
        refuse_overwrite(target, overwrite)
    if depth:
        depth_scale = checked_depth_scale(depth_scale) or depth_scale_of(depth)

    modality = "depth" if depth else "thermal"
    if model and not (thermal or depth):
        modality = load_model(model).card.modality
    models = [model or scoring.DEFAULT_MODELS[modality]]
    open_model = partial(Segmenter, backend=backend, precision=precision, rig=rig, aligned=aligned)
    with scoring.open_contenders(models, modality, open_model) as (contender,):
        assert contender.segmenter
        done = files.predict(contender.segmenter, jobs, depth_scale)
        count = sum(1 for _ in scoring.with_progress(done, len(jobs), "Segmenting"))
    print(f"Wrote {count} to {out / 'labels'} and {out / 'overlay'}.")
