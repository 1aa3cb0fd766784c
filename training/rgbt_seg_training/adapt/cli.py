"""`rgbt-seg adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from rgbt_seg_ros.cli import bag_options, options, scoring
from rgbt_seg_ros.cli.bag_options import Config, Namespace
from rgbt_seg_ros.core.files import refuse_overwrite
from rgbt_seg_ros.core.modalities import camera_topics

from ..extra import training_extra

commands = Typer()


@commands.command()
def adapt(
    source: Annotated[
        Path,
        Argument(
            metavar="BAG_OR_FOLDER", help="A bag, or a folder with rgb/ and thermal/ or depth/."
        ),
    ],
    out: Annotated[Path, Option(help="The ONNX file to write. The work is kept beside it.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
    model: Annotated[
        str | None,
        Option(
            help="A shipped model, a run or a checkpoint. Default: street, or indoor for depth."
        ),
    ] = None,
    teacher: Annotated[
        str | None, Option(help="A teacher's run or checkpoint. Default: the shipped one.")
    ] = None,
    count: Annotated[int, Option(min=20, help="The most frames to take.")] = 100,
    rgb_topic: bag_options.RgbTopic = None,
    thermal_topic: bag_options.ThermalTopic = None,
    depth_topic: bag_options.DepthTopic = None,
    config: Config = None,
    namespace: Namespace = None,
    camera: bag_options.Camera = None,
    rig: scoring.Rig = None,
    aligned: scoring.Aligned = False,
    start: bag_options.Start = 0.0,
    end: bag_options.End = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Tune a model to the cameras in a recording, with no labels. Run it again to resume."""
    refuse_overwrite(out, overwrite)
    with training_extra():
        from .report import NOT_ACCURACY
        from .steps import adapt as run

    topics = camera_topics(rgb_topic, thermal_topic, depth_topic)
    result = run(
        source,
        out,
        bag_options.chosen(topics, config, namespace, camera, start, end, rig=rig, aligned=aligned),
        model=model,
        teacher=teacher,
        count=count,
        overrides=overrides or (),
        progress=scoring.with_progress,
    )
    print(result.model.describe())
    print(
        f"On held-out frames, mIoU against the teacher went from {result.before_miou:.1f} to "
        f"{result.after_miou:.1f}: see {result.report}.\n{NOT_ACCURACY}"
    )
