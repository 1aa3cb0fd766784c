"""`rgbt-seg build-engine`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..core.modalities import one_given
from . import bag_options, options

commands = Typer()


@commands.command("build-engine")
def build_engine(
    model: Annotated[str, Argument(help="A shipped model's name, or a model file.")],
    out: Annotated[Path, Option(help="The engine file to write.")],
    precision: Annotated[str, Option(help="fp16, fp32 or int8.")] = "fp16",
    data: Annotated[
        Path | None,
        Option(help="A dataset or bag that calibrates int8. Default: the model's own scales."),
    ] = None,
    rgb_topic: bag_options.RgbTopic = None,
    thermal_topic: bag_options.ThermalTopic = None,
    depth_topic: bag_options.DepthTopic = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Build a TensorRT engine ahead of time. The node takes the file as its model."""
    from ..tools.build_engine import build_engine as run

    aux_topic = next(iter(one_given(thermal_topic, depth_topic, "--{}-topic").values()), None)
    run(
        model,
        out,
        precision,
        data=data,
        rgb_topic=rgb_topic,
        aux_topic=aux_topic,
        overwrite=overwrite,
    )
