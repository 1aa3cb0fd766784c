"""`rgbt-seg pack`."""

from pathlib import Path
from typing import Annotated

import typer

from . import options, scoring

commands = typer.Typer()


@commands.command()
def pack(
    data: options.Data,
    out: Annotated[Path, typer.Option(help="The new bag's folder.")],
    split: options.Split = "test",
    rate: Annotated[float, typer.Option(help="Frames a second.")] = 10.0,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a dataset split into a ROS 2 bag on the node's topics, with labels on /ground_truth."""
    from ..tools.pack import pack as run

    frames = run(
        data, out, split, rate_hz=rate, overwrite=overwrite, progress=scoring.with_progress
    )
    print(f"Wrote {frames} frames to {out}.")
