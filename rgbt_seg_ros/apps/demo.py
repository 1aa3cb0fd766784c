"""The demo: the real node, played frames over topics on this machine."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..consumers.footing import drivable_classes
from ..consumers.scan import Scan, Scanner
from ..consumers.view import View
from ..core.errors import UserError
from ..core.files import refuse_overwrite
from ..core.modalities import DEFAULT_MODALITY, MODALITIES
from ..datasets import open_dataset
from ..demo.scene import CAMERA_POSE, street_camera, street_scene
from ..evaluation.tally import Mask, MaskSource, Observation, Tally
from ..models.card import ModelCard
from ..models.model import load_model
from ..node.playback import play
from ..sensors.messages import decode_labels, decode_rgb
from .demo_pictures import PICTURE, VIDEO, write_pictures

log = logging.getLogger(__name__)

_GENERATED_FRAMES, _MOST_FRAMES = 120, 200
_UNRELATED_FRAMES_HZ = 3


@dataclass(frozen=True)
class DemoResult:
    frames: int
    masks: int
    rate_hz: float
    median_ms: float
    p99_ms: float
    miou: float | None
    files: tuple[Path, Path]


def demo(
    data: Path | None = None,
    out: Path | None = None,
    *,
    split: str = "test",
    model: str | None = None,
    backend: str = "auto",
    rate_hz: float = 30,
    overwrite: bool = False,
) -> DemoResult:
    """With no dataset, it plays a generated night street."""
    out = out or next(path for n in count(1) if not (path := Path(f"out/demo-{n}")).exists())
    for name in (PICTURE, VIDEO):
        refuse_overwrite(out / name, overwrite)
    dataset = open_dataset(data) if data else None
    modality = dataset.modality if dataset else DEFAULT_MODALITY
    model = model or MODALITIES[modality].default_model
    card = load_model(model).card
    if card.modality != modality:
        raise UserError(f"The model takes {card.modality}, but these frames hold {modality}.")
    tally = None
    if dataset:
        tally = Tally([MaskSource(card.name, card)], dataset.classes, card.palette, modality, False)
        samples = dataset.samples(split)
        with dataset.reporting_all_faults(samples):
            frames = [sample.read() for sample in samples[:_MOST_FRAMES]]
        log.info(
            "Playing %d of the %d frames of %s.", len(frames), len(samples), dataset.root / split
        )
    else:
        frames = [street_scene(time_s=number / 30) for number in range(_GENERATED_FRAMES)]
        log.info("Playing a generated night street. It shows the path, not the model's accuracy.")

    pairs = [(frame.rgb, frame.aux) for frame in frames]
    # A dataset's frames are unrelated, so none may hold a pixel for the next.
    parameters = {"model": model, "backend": backend, "steady_masks": not dataset}
    # Only the generated street has a known camera, and only some models know a road.
    has_scan = not dataset and bool(drivable_classes(card.classes))
    topics = ["overlay", "confidence"] if has_scan else ["overlay"]
    played = play(pairs, modality, parameters, len(pairs), rate_hz, topics=topics, keep=True)
    masks = {number: decode_labels(message) for number, message in played.kept["mask"].items()}
    if tally:
        for number, frame in enumerate(frames):
            mask = Mask(masks[number]) if number in masks else None
            tally.add(Observation(str(number), [mask], truth=frame.labels))
    overlays = {number: decode_rgb(message) for number, message in played.kept["overlay"].items()}
    scans = _scans(masks, played.kept["confidence"], card) if has_scan else {}
    write_pictures(out, frames, overlays, scans, card, _UNRELATED_FRAMES_HZ if dataset else 30)
    median_ms, p99_ms = np.percentile(played.latencies_ms, (50, 99)).tolist()
    miou = tally.models[0].matrix.scores().miou if tally else None
    files = out / PICTURE, out / VIDEO
    return DemoResult(len(frames), len(masks), played.rate_hz, median_ms, p99_ms, miou, files)


def _scans(
    masks: Mapping[int, np.ndarray], confidences: Mapping[int, Any], card: ModelCard
) -> dict[int, Scan]:
    """Made here from the node's masks: without tf2_msgs, it could not be told the camera's pose."""
    scanner = Scanner(View(street_camera(), CAMERA_POSE), card.classes)
    both = masks.keys() & confidences.keys()
    return {number: scanner(masks[number], decode_labels(confidences[number])) for number in both}
