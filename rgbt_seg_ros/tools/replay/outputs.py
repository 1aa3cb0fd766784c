"""The node's further outputs in a replay, and the scans that its report shows."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from ...bags.record import STORED_MESSAGES
from ...consumers.scan import Scan
from ...consumers.scan_picture import draw_scan
from ...inference.segmentation import Segmentation
from ...models.card import ModelCard
from ...sensors.geometry import resize, size_of, within
from ...stream.outputs import LABEL_INFO, Outputs
from ...stream.parameter_files import NODE_NAME
from ...stream.settings import Settings
from .frames import ReplayFrame
from .window import BagWindow

_SCANS_SHOWN, _PICTURE_SIDE = 4, 480


class ReplayOutputs:
    """`wanted` are topics under `segmentation/`. They stand for the node's listeners."""

    def __init__(
        self, window: BagWindow, settings: Settings, card: ModelCard, wanted: Collection[str]
    ) -> None:
        self.fault_counts: Counter[str] = Counter()
        self.problems: dict[str, str] = {}
        """By fault code: when it first held, and its text."""
        self.scans: dict[str, np.ndarray] = {}
        """By time: the overlay, beside the scan from above."""
        self._outputs = Outputs(settings, card, STORED_MESSAGES, f"/{NODE_NAME}")
        self._window, self._card, self._wanted = window, card, wanted
        self._owes_label_info = LABEL_INFO in wanted

    def messages(self, frame: ReplayFrame) -> Iterator[tuple[str, Any]]:
        outputs, time_s = self._outputs, self._window.time_s(frame.log_time_ns)
        if self._owes_label_info:
            self._owes_label_info = False
            yield LABEL_INFO, outputs.label_info(frame.stamp_ns)
        if not frame.result:
            if self._wanted:
                header = frame.stamp_ns, frame.frame_id
                yield from outputs.mask_messages(self.segmentation(frame), self._wanted, *header)
            return
        yield from outputs.messages(frame.result, self._wanted, lambda: frame.log_time_ns)
        self.fault_counts.update({fault.code for fault in outputs.faults})
        for fault in outputs.faults:
            self.problems.setdefault(fault.code, f"At {time_s:.1f} s: {fault.text}")
        if self._is_scan_due(time_s) and isinstance(
            scan := outputs.metres.scan(frame.result), Scan
        ):
            self.scans[f"{time_s:.1f} s"] = _beside(frame.result.segmentation.overlay(), scan)

    def segmentation(self, frame: ReplayFrame) -> Segmentation:
        """A recorded mask has no confidence, and may have no picture."""
        if frame.result:
            return frame.result.segmentation
        assert frame.masks[0]
        labels = frame.masks[0].labels
        blank = np.zeros_like(labels)
        picture = blank if frame.rgb is None else resize(frame.rgb, size_of(labels))
        return Segmentation(labels, blank, picture, self._card)

    def _is_scan_due(self, time_s: float) -> bool:
        """They are spread evenly over the window."""
        (start_s, end_s), shown = self._window.span_s, len(self.scans)
        return shown < _SCANS_SHOWN and time_s >= start_s + (end_s - start_s) * shown / _SCANS_SHOWN


def _beside(overlay: np.ndarray, scan: Scan) -> np.ndarray:
    size = within(size_of(overlay), _PICTURE_SIDE)
    return np.hstack([resize(overlay, size), draw_scan(scan, (size[1], size[1]))])
