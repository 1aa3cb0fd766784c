"""`rgbt-seg demo`."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from . import options, scoring

commands = typer.Typer()

_GENERATED_FRAMES, _MOST_FRAMES = 120, 200
_UNRELATED_FRAMES_HZ = 3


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

    import numpy as np

    from ..allocator import keep_freed_memory
    from ..datasets import open_dataset
    from ..demo.pictures import PICTURE, VIDEO, write_pictures
    from ..demo.scene import street_scene
    from ..evaluation.tally import Contender, Mask, Observation, Tally
    from ..files import refuse_overwrite
    from ..models.model import load_model
    from ..node.playback import play
    from ..sensors.messages import decode_labels, decode_rgb

    keep_freed_memory()
    out = out or next(path for n in count(1) if not (path := Path(f"out/demo-{n}")).exists())
    for name in (PICTURE, VIDEO):
        refuse_overwrite(out / name, overwrite)
    dataset = open_dataset(data) if data else None
    modality = dataset.modality if dataset else "thermal"
    model = model or scoring.DEFAULT_MODELS[modality]
    card = load_model(model).card
    if card.modality != modality:
        raise UserError(f"The model takes {card.modality}, but these frames hold {modality}.")
    tally = None
    if dataset:
        tally = Tally([Contender(card.name, card)], dataset.classes, card.palette, modality, False)
        samples = dataset.samples(split)
        with dataset.reporting_all_faults(samples):
            frames = [sample.read() for sample in samples[:_MOST_FRAMES]]
        print(f"Playing {len(frames)} of the {len(samples)} frames of {dataset.root / split}.")
    else:
        frames = [street_scene(time_s=number / 30) for number in range(_GENERATED_FRAMES)]
        print("Playing a generated night street. It shows the path, not the model's accuracy.")

    pairs, parameters = [(f.rgb, f.aux) for f in frames], {"model": model, "backend": backend}
    result = play(pairs, modality, parameters, len(pairs), rate, overlay=True, keep=True)
    median_ms, p99_ms = np.percentile(result.latencies_ms, (50, 99))
    print(f"Masks: {len(result.masks)} of {len(frames)}, {result.lost} lost")
    print(f"Rate: {result.rate_hz:.1f} Hz")
    print(f"Latency, camera to mask: {median_ms:.1f} ms median, {p99_ms:.1f} ms p99")
    if tally:
        for number, frame in enumerate(frames):
            mask = Mask(decode_labels(result.masks[number])) if number in result.masks else None
            tally.add(Observation(str(number), [mask], truth=frame.labels))
        print(f"mIoU: {tally.standings[0].matrix.scores().miou:.2f}")
    overlays = {number: decode_rgb(message) for number, message in result.overlays.items()}
    write_pictures(out, frames, overlays, card, _UNRELATED_FRAMES_HZ if dataset else 30)
    print(f"Wrote {out / PICTURE} and {out / VIDEO}")
