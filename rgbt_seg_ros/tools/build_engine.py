"""A TensorRT engine file, built ahead of time."""

from pathlib import Path

from ..backends.tensorrt.prebuild import write_engine_file
from ..bags import is_bag
from ..core.errors import UserError
from ..core.files import refuse_overwrite
from ..datasets import open_dataset
from ..export.calibration_frames import bag_frames, dataset_frames
from ..export.finish import calibrate
from ..models.engine_file import Engine
from ..models.model import load_model


def build_engine(
    model: str | Path,
    out: Path,
    precision: str = "fp16",
    *,
    data: Path | None = None,
    rgb_topic: str | None = None,
    aux_topic: str | None = None,
    overwrite: bool = False,
) -> Engine:
    """`data` is a dataset or a bag that calibrates int8."""
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name the engine file, such as {out / 'model.engine'}.")
    refuse_overwrite(out, overwrite)
    if data and precision != "int8":
        raise UserError("--data calibrates int8, so it needs --precision int8.")
    loaded = load_model(model)
    graph, card = loaded.graph(), loaded.card
    if data and is_bag(data):
        calibrate(graph, bag_frames(data, card, rgb_topic, aux_topic))
    elif data:
        calibrate(graph, dataset_frames(open_dataset(data), card))
    return write_engine_file(graph, precision, out)
