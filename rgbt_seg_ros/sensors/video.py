"""RGB pictures to an MP4 file."""

from pathlib import Path

import cv2
import numpy as np

from ..core.errors import UserError
from .geometry import Letterbox, size_of


class Video:
    """The first picture sets the size; later ones are fitted into it."""

    def __init__(self, path: Path, rate_hz: float) -> None:
        self._path, self._rate_hz = path.resolve(), round(rate_hz, 2)
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)

    def add(self, picture: np.ndarray) -> None:
        if self._writer is None:
            width, height = size_of(picture)
            self._size, codec = (
                (width + width % 2, height + height % 2),
                cv2.VideoWriter.fourcc(*"mp4v"),
            )
            self._writer = cv2.VideoWriter(str(self._path), codec, self._rate_hz, self._size)
            if not self._writer.isOpened():
                raise UserError(f"This build of OpenCV cannot write {self._path}.")
        fitted = Letterbox.fit(size_of(picture), self._size).to_input(picture)
        self._writer.write(cv2.cvtColor(fitted, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()
