"""`rgbt-seg calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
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
    import numpy as np

    from ..bags.sampling import sample_pairs
    from ..files import atomic_path, refuse_overwrite
    from ..models.card import Modality
    from ..rig_calibration.estimate import UnsureError, estimate
    from ..rig_calibration.greys import before_and_after, decoded, gather
    from ..sensors.image_files import write_image
    from ..sensors.rig_files import mapping_text

    if thermal_topic and depth_topic:
        raise UserError("Give --thermal-topic or --depth-topic: a rig file is for one of them.")
    if not abs(time_offset) < 1e10:
        raise UserError(f"--time-offset must be a number of seconds, not {time_offset}.")
    if out.is_dir() or out.suffix.lower() == ".png":
        raise UserError(f"--out must name a YAML file, such as rig.yaml, not {out}.")
    points = np.array([_point(text) for text in point]) if point else None
    picture = out.with_suffix(".png")
    refuse_overwrite(out, overwrite)
    refuse_overwrite(picture, overwrite)

    modality: Modality = "depth" if depth_topic else "thermal"
    offset_ns = round(time_offset * 1e9)
    aux_topic = thermal_topic or depth_topic
    messages = sample_pairs(bag, modality, frames, rgb_topic, aux_topic, offset_ns=offset_ns)
    greys = gather(decoded(messages, modality, rgb_bit_depth), modality)
    try:
        found = estimate(greys, points)
    except UnsureError as error:
        raise UserError(
            f"Not sure of the mapping, so no rig was written. {error} Record a minute of varied "
            "scenes in daylight, turning slowly, or match a few spots yourself with --point."
        ) from error

    summary = [
        f"Model: {found.fit.model}",
        f"Residual: {found.residual_px:.1f} px in the RGB image",
        f"Overlap: {found.fit.mapping.rig().overlap():.0%} of the RGB image",
        f"From {found.evidence}.",
    ]
    write_image(picture, before_and_after(greys, found.fit.mapping.rig()))
    with atomic_path(out) as draft:
        draft.write_text(
            "".join(f"# {line}\n" for line in summary) + mapping_text(found.fit.mapping)
        )
    print(*summary, f"Wrote {out}. Check the picture {picture}.", sep="\n")


def _point(text: str) -> tuple[float, ...]:
    try:
        rgb_x, rgb_y, x, y = map(float, text.split(","))
    except ValueError as error:
        raise UserError(f"--point takes four numbers, RGB_X,RGB_Y,X,Y, not '{text}'.") from error
    return rgb_x, rgb_y, x, y
