"""What the demo shows: RGB, the second sensor and the node's overlay, side by side."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from ..datasets import Frame
from ..inference.segmentation import as_rgb
from ..models.card import ModelCard
from ..sensors.geometry import resize, size_of
from ..sensors.image_files import write_image
from ..sensors.video import Video

PICTURE, VIDEO = "demo.jpg", "demo.mp4"


def write_pictures(
    out: Path,
    frames: Sequence[Frame],
    overlays: Mapping[int, np.ndarray],
    card: ModelCard,
    video_hz: float,
) -> None:
    """The picture is of the frame whose labels hold the most classes."""
    out.mkdir(parents=True, exist_ok=True)
    with closing(Video(out / VIDEO, video_hz)) as video:
        for number, overlay in overlays.items():
            video.add(_side_by_side(frames[number], overlay, card))
    richest = max(overlays, key=lambda number: len(np.unique(frames[number].labels[::4, ::4])))
    write_image(out / PICTURE, _side_by_side(frames[richest], overlays[richest], card))


def _side_by_side(frame: Frame, overlay: np.ndarray, card: ModelCard) -> np.ndarray:
    greys = resize(card.normalise(frame.aux), size_of(frame.rgb))
    panels = {"RGB": frame.rgb, card.modality: greys, "segmentation/overlay": overlay}
    titled = []
    for title, panel in panels.items():
        panel = as_rgb(panel)
        cv2.rectangle(panel, (0, 0), (panel.shape[1], 34), (0, 0, 0), cv2.FILLED)
        cv2.putText(
            panel, title, (12, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 1, cv2.LINE_AA
        )
        titled.append(panel)
    return np.hstack(titled)
