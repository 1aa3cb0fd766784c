"""`rgbt-seg predict`."""

from pathlib import Path
from typing import Annotated

import typer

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
    from ..tools.predict import predict as run

    jobs = run(
        out,
        rgb,
        thermal,
        depth,
        depth_scale=depth_scale,
        model=model,
        backend=backend,
        precision=precision,
        rig=rig,
        aligned=aligned,
        overwrite=overwrite,
        progress=scoring.with_progress,
    )
    print(f"Wrote {len(jobs)} to {out / 'labels'} and {out / 'overlay'}.")
