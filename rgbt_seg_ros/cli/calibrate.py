"""`rgbt-seg calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import UserError
from ..core.modalities import DEFAULT_MODALITY, one_given
from . import bag_options, options

commands = typer.Typer()

_POINT_HELP = (
    "One spot as RGB_X,RGB_Y,X,Y: its pixel in the RGB image, then in the other. "
    "Give three or more, far apart."
)


@commands.command()
def calibrate(
    bag: bag_options.Bag,
    out: Annotated[Path, typer.Option(help="The rig file. A picture is written beside it.")],
    rgb_topic: bag_options.RgbTopic = None,
    thermal_topic: bag_options.ThermalTopic = None,
    depth_topic: Annotated[str | None, typer.Option(help="Calibrate this depth topic.")] = None,
    point: Annotated[list[str] | None, typer.Option(help=_POINT_HELP)] = None,
    frames: Annotated[int, typer.Option(min=8, max=200, help="Pairs to take from the bag.")] = 60,
    time_offset: Annotated[
        float, typer.Option(help="Seconds added to the second camera's stamps, as in the node.")
    ] = 0.0,
    rgb_bit_depth: Annotated[
        int, typer.Option(min=8, max=16, help="The bits in use in a 16-bit RGB encoding.")
    ] = 16,
    overwrite: options.Overwrite = False,
) -> None:
    """Find how the second camera maps onto the RGB image, from a recording. No chessboard."""
    from ..tools.calibrate import calibrate as run

    second = one_given(thermal_topic, depth_topic, "--{}-topic")
    found = run(
        bag,
        out,
        next(iter(second), DEFAULT_MODALITY),
        rgb_topic=rgb_topic,
        aux_topic=thermal_topic or depth_topic,
        points=[_point(text) for text in point or ()],
        frames=frames,
        time_offset=time_offset,
        rgb_bit_depth=rgb_bit_depth,
        overwrite=overwrite,
    )
    print(*found.summary, f"Wrote {out}. Check the picture {found.picture}.", sep="\n")


def _point(text: str) -> tuple[float, ...]:
    try:
        rgb_x, rgb_y, x, y = map(float, text.split(","))
    except ValueError as error:
        raise UserError(f"--point takes four numbers, RGB_X,RGB_Y,X,Y, not '{text}'.") from error
    return rgb_x, rgb_y, x, y
