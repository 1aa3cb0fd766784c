"""`rgbt-seg demo`."""

from pathlib import Path
from typing import Annotated

import typer

from . import options, scoring

commands = typer.Typer()


@commands.command()
def demo(
    data: Annotated[
        Path | None, typer.Option(help="A dataset to play. Default: a generated night street.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Gets a picture and a video. Default: a new out/demo-N.")
    ] = None,
    split: options.Split = "test",
    model: scoring.OneModel = None,
    backend: options.Backend = "auto",
    rate: Annotated[float, typer.Option(min=0.1, max=240, help="Frames a second.")] = 30,
    overwrite: options.Overwrite = False,
) -> None:
    """Start the real node, play it frames over ROS topics on this machine, and show the result."""
    from ..node.environment import stay_on_this_machine
    from ..node.main import require_ros

    stay_on_this_machine()
    # First, because the rclpy wheels start Python again as they are imported.
    require_ros()

    from ..apps.demo import demo as run

    done = run(
        data, out, split=split, model=model, backend=backend, rate_hz=rate, overwrite=overwrite
    )
    print(f"Masks: {done.masks} of {done.frames}, {done.frames - done.masks} lost")
    print(f"Rate: {done.rate_hz:.1f} Hz")
    print(f"Latency, camera to mask: {done.median_ms:.1f} ms median, {done.p99_ms:.1f} ms p99")
    if done.miou is not None:
        print(f"mIoU: {done.miou:.2f}")
    print(f"Wrote {done.files[0]} and {done.files[1]}")
