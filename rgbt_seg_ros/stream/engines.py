"""One loaded model for all the pairs that ask for the same."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..core.errors import BackendError
from ..inference.segmenter import Segmenter
from .pipeline import open_segmenter
from .settings import Settings


class Engines:
    def __init__(self) -> None:
        self._loaded: dict[tuple[object, ...], Segmenter] = {}

    def load(self, settings: Settings) -> Segmenter:
        """Takes minutes if an engine has to be built, and no time if the model is loaded."""
        if (key := _key(settings)) not in self._loaded:
            self._loaded[key] = _warmed_up(open_segmenter(settings, len(settings.cameras) or 1))
        return self._loaded[key].with_roi(settings.roi or None)

    def keep_only(self, in_use: Iterable[Segmenter]) -> None:
        """Frees the others."""
        backends = [segmenter.backend for segmenter in in_use]
        for key in [key for key, each in self._loaded.items() if each.backend not in backends]:
            self._loaded.pop(key).close()


def engine_settings(settings: Settings) -> tuple[object, ...]:
    return settings.model, settings.backend, settings.precision, settings.threads


def _key(settings: Settings) -> tuple[object, ...]:
    """A file that has been replaced is another model."""
    path = Path(settings.model).expanduser()
    model = (path.resolve(), path.stat().st_mtime_ns) if path.is_file() else settings.model
    return model, *engine_settings(settings)[1:]


def _warmed_up(segmenter: Segmenter) -> Segmenter:
    """A back end's first run is slow enough to cost frames."""
    width, height = segmenter.card.input_size
    blank = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    try:
        segmenter.backend.run(*blank)
    except Exception as error:  # The runtimes' errors share no narrower base.
        segmenter.close()
        raise BackendError(f"Inference failed on {segmenter.backend.name}. {error}") from error
    return segmenter
