"""`rgbt-seg pack`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from ..errors import UserError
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
    from ..bags.pack import pack as write
    from ..bags.writer import refuse_unless_bag
    from ..datasets import open_dataset
    from ..evaluation.overlap import ahead
    from ..files import refuse_overwrite

    if not 0.1 <= rate <= 1000:
        raise UserError(f"--rate must be from 0.1 to 1000 frames a second, not {rate:g}.")
    dataset = open_dataset(data)
    samples = dataset.samples(split)
    refuse_overwrite(out, overwrite)
    refuse_unless_bag(out)
    place = out.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    # A bag that lacks some frames would pass for the whole split, so it appears only when done.
    with (
        TemporaryDirectory(prefix=".", dir=place.parent) as drafts,
        dataset.reporting_all_faults(samples),
    ):
        draft, frames = Path(drafts, place.name), ahead(lambda sample: sample.read(), samples)
        write(dataset, scoring.with_progress(frames, len(samples), "Packing"), draft, rate)
        if place.exists():
            shutil.rmtree(place)
        draft.rename(place)
    print(f"Wrote {len(samples)} frames to {out}.")
