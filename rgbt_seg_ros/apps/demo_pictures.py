"""What the demo shows: RGB, the second sensor, the node's overlay and the scan, side by side."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from ..consumers.scan import Scan
from ..consumers.scan_picture import draw_scan
from ..datasets import Frame
from ..inference.segmentation import as_rgb
from ..models.card import ModelCard
from ..sensors.geometry import resize, size_of
from ..sensors.image_files import write_image
from ..sensors.video import Video

PICTURE, VIDEO = "demo.jpg", "demo.mp4"
_TITLE_HEIGHT = 34


def write_pictures(
    out: Path,
    frames: Sequence[Frame],
    overlays: Mapping[int, np.ndarray],
    scans: Mapping[int, Scan],
    card: ModelCard,
    video_hz: float,
) -> None:
    """The picture is of the frame whose labels hold the most classes."""
    numbers = [number for number in overlays if number in scans or not scans]

    def picture(number: int) -> np.ndarray:
        return _side_by_side(frames[number], overlays[number], scans.get(number), card)

    out.mkdir(parents=True, exist_ok=True)
    with closing(Video(out / VIDEO, video_hz)) as video:
        for number in numbers:
            video.add(picture(number))
    richest = max(numbers, key=lambda number: len(np.unique(frames[number].labels[::4, ::4])))
    write_image(out / PICTURE, picture(richest))


def _side_by_side(
    frame: Frame, overlay: np.ndarray, scan: Scan | None, card: ModelCard
) -> np.ndarray:
    greys = resize(card.normalise(frame.aux), size_of(frame.rgb))
    panels = {"RGB": frame.rgb, card.modality: greys, "segmentation/overlay": overlay}
    if scan:
        above = draw_scan(scan, (len(overlay), len(overlay) - _TITLE_HEIGHT))
        panels["The scan, from above"] = np.pad(above, ((_TITLE_HEIGHT, 0), (0, 0), (0, 0)))
    titled = []
    for title, panel in panels.items():
        panel = as_rgb(panel)
        cv2.rectangle(panel, (0, 0), (panel.shape[1], _TITLE_HEIGHT), (0, 0, 0), cv2.FILLED)
        cv2.putText(
            panel, title, (12, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 1, cv2.LINE_AA
        )
        titled.append(panel)
    return np.hstack(titled)
