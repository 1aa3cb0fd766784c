"""Arrays in, `Segmentation` out."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from threading import Event

import numpy as np

from ..backends import open_backend
from ..core.errors import BackendError, UserError
from ..core.fair_lock import FairLock
from ..core.labels import NO_LABEL
from ..core.modalities import MODALITIES, one_given
from ..models.model import Model, load_model
from ..rigs.rig import Rig
from ..rigs.rig_files import load_rig
from ..sensors.geometry import Size
from ..sensors.normalise import ThermalGain
from .preprocessor import Preprocessor
from .segmentation import Segmentation
from .steady_mask import SteadyMask


class Segmenter:
    """One model on one back end. A call depends on its arguments alone; threads may share it.

    `rig` is a rig file that maps the second camera onto the RGB image. Without one, the two
    images must show the same view, and `aligned` declares that they do although their aspects
    differ. `roi` is the part of the RGB frame to segment: x, y, width and height in pixels.
    `streams` is how many threads will call at once: OpenVINO divides the cores among them.
    """

    def __init__(
        self,
        model: str | Path | Model = "street",
        backend: str = "auto",
        *,
        precision: str = "auto",
        threads: int | None = None,
        rig: str | Path | Rig | None = None,
        roi: Sequence[int] | None = None,
        aligned: bool = False,
        streams: int = 1,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        self.card = self.model.card
        self.rig = load_rig(Path(rig).expanduser()) if isinstance(rig, str | Path) else rig
        self.preprocessor = Preprocessor(self.card, self.rig, roi, aligned)
        self.backend = open_backend(self.model, backend, precision, threads, streams)
        self._lock, self._closed = FairLock(self.backend.concurrency), Event()

    def __call__(
        self,
        rgb: np.ndarray | None = None,
        thermal: np.ndarray | None = None,
        depth: np.ndarray | None = None,
        *,
        gain: ThermalGain | None = None,
        size: Size | None = None,
    ) -> Segmentation:
        """Segment one frame. Either sensor may be None if the model was trained for that.

        `rgb` is HxWx3 uint8. `thermal` is HxW uint8, uint16 or float. `depth` is HxW uint16
        millimetres or float metres. `gain` replaces the gain measured on this thermal frame, and
        `size` is the RGB camera's width and height, for when `rgb` is None.
        """
        return self.segment(rgb, self._second_sensor(thermal, depth), gain=gain, size=size)

    def segment(
        self,
        rgb: np.ndarray | None,
        aux: np.ndarray | None,
        *,
        gain: ThermalGain | None = None,
        size: Size | None = None,
        rig: Rig | None = None,
        steady: SteadyMask | None = None,
    ) -> Segmentation:
        """As a call, with `aux` from whichever second sensor the model takes.

        `rig` replaces the Segmenter's own, so that several pairs of cameras can share a model.
        `steady` belongs to the stream whose next frame this is.
        """
        if (rgb is None) != (aux is None) and not self.card.single_sensor:
            raise UserError(
                f"The model '{self.card.name}' was not trained to run on one sensor. "
                f"Give it both RGB and {self.card.modality}."
            )
        inputs = self.preprocessor(rgb, aux, gain=gain, size=size, rig=rig)
        with self._lock:
            if self._closed.is_set():
                raise UserError("This Segmenter has been closed.")
            try:
                labels, confidence = self.backend.run(inputs.rgb, inputs.aux)
            except Exception as error:  # The runtimes' errors share no narrower base.
                raise BackendError(f"Inference failed on {self.backend.name}. {error}") from error
            if steady:
                labels, confidence = steady.update(inputs, labels, confidence)
            labels = inputs.letterbox.to_frame(labels, NO_LABEL)
            confidence = inputs.letterbox.to_frame(confidence, 0)
        if rgb is not None:
            return Segmentation(labels, confidence, rgb.copy(), self.card)

        assert aux is not None
        picture, seen = self.preprocessor.register(aux, inputs.letterbox.frame_size, gain, rig)
        labels |= ~seen
        confidence &= seen
        return Segmentation(labels, confidence, picture, self.card)

    def inputs(
        self,
        rgb: np.ndarray | None = None,
        thermal: np.ndarray | None = None,
        depth: np.ndarray | None = None,
        *,
        gain: ThermalGain | None = None,
        size: Size | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The two arrays that the back end gets for the same call."""
        inputs = self.preprocessor(rgb, self._second_sensor(thermal, depth), gain=gain, size=size)
        return inputs.rgb, inputs.aux

    def register(self, aux: np.ndarray, size: Size, gain: ThermalGain | None = None) -> np.ndarray:
        """The thermal or depth image as greys on an RGB frame of `size`; 0 where it saw nothing."""
        return self.preprocessor.register(aux, size, gain)[0]

    def with_roi(self, roi: Sequence[int] | None) -> "Segmenter":
        """Another on the same back end. Their calls take turns, and closing either closes both."""
        other = copy(self)
        other.preprocessor = Preprocessor(self.card, self.rig, roi, self.preprocessor.aligned)
        return other

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self.backend.close()

    def __enter__(self) -> "Segmenter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _second_sensor(
        self, thermal: np.ndarray | None, depth: np.ndarray | None
    ) -> np.ndarray | None:
        for modality, image in one_given(thermal, depth, "{}").items():
            if modality != self.card.modality:
                raise UserError(
                    f"The model '{self.card.name}' takes RGB and {self.card.modality}, not "
                    f"{modality}. The shipped model for {modality} is "
                    f"'{MODALITIES[modality].default_model}'."
                )
            return image
        return None
