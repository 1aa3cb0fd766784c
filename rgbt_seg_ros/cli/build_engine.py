"""`rgbt-seg build-engine`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..errors import UserError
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
    from ..backends.tensorrt.prebuild import write_engine_file
    from ..bags import is_bag
    from ..datasets import open_dataset
    from ..files import refuse_overwrite
    from ..models.calibration_frames import bag_frames, dataset_frames
    from ..models.finish import calibrate
    from ..models.model import load_model

    if out.is_dir():
        raise UserError(f"{out} is a folder. Name the engine file, such as {out / 'model.engine'}.")
    refuse_overwrite(out, overwrite)
    if data and precision != "int8":
        raise UserError("--data calibrates int8, so it needs --precision int8.")
    loaded = load_model(model)
    graph, card = loaded.graph(), loaded.card
    if data and is_bag(data):
        aux_topic = thermal_topic if card.modality == "thermal" else depth_topic
        calibrate(graph, bag_frames(data, card, rgb_topic, aux_topic))
    elif data:
        calibrate(graph, dataset_frames(open_dataset(data), card))
    write_engine_file(graph, precision, out)
