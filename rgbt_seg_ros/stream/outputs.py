"""The messages of every output topic, for the live node and for replay alike."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

import numpy as np

from ..consumers.autoware import AutowareMap, run_lengths
from ..consumers.points import POINT_FIELDS
from ..core.faults import Fault
from ..inference.preprocessor import Preprocessor
from ..inference.segmentation import Segmentation
from ..models.card import ModelCard
from ..rigs.warping import blend
from ..sensors.message_maker import MessageMaker
from ..sensors.messages import image_fields
from .metres import Metres
from .pipeline import Result
from .settings import Settings, in_pair

_IMAGE, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"

TOPICS = {
    "mask": _IMAGE,
    "confidence": _IMAGE,
    "scan": "sensor_msgs/msg/LaserScan",
    "points": "sensor_msgs/msg/PointCloud2",
    "status": "diagnostic_msgs/msg/DiagnosticArray",
    "autoware_mask": _IMAGE,
    "mask/compressed": _COMPRESSED,
    "color": _IMAGE,
    "overlay": _IMAGE,
    "overlay/compressed": _COMPRESSED,
    "registration": _IMAGE,
}
"""Under `segmentation/`, in the order of sending: what a vehicle waits for goes first."""
OF_A_MASK = ("mask", "mask/compressed", "color", "overlay", "overlay/compressed")
"""Those that need no more than a mask and a picture."""
LABEL_INFO, LABEL_INFO_TYPE = "label_info", "vision_msgs/msg/LabelInfo"
"""It is sent once, and latched."""


def status_name(node_name: str, pair: str = "") -> str:
    return f"{node_name}: {in_pair(pair, 'segmentation')}"


class Outputs:
    """One pair's. Raises `UserError` if the settings name a class that the model lacks."""

    def __init__(
        self, settings: Settings, card: ModelCard, maker: MessageMaker, node: str, pair: str = ""
    ) -> None:
        self.card, self.metres = card, Metres(settings, card)
        self.autoware = AutowareMap(
            card.classes, settings.autoware_classes, settings.autoware_min_confidence
        )
        self.faults: tuple[Fault, ...] = ()
        """Why the last result gave no scan or cloud, although one was wanted."""
        self._settings, self._maker, self._names = settings, maker, (status_name(node, pair), node)

    def messages(
        self, result: Result, wanted: Collection[str], clock_ns: Callable[[], int]
    ) -> Iterator[tuple[str, Any]]:
        """Each is made only when the one before it has been taken."""
        header, faults = self._maker.header(result.stamp_ns, result.frame_id), list[Fault]()
        makers = self._mask_makers(result.segmentation, header) | {
            "confidence": lambda: self._maker.image(result.segmentation.confidence, header),
            "scan": lambda: self._scan(result),
            "points": lambda: self._points(result, header),
            "status": lambda: self._status(result, header, faults, clock_ns()),
            "autoware_mask": lambda: self._autoware_mask(result, header),
            "registration": lambda: self._registration(result, header),
        }
        for topic in (topic for topic in TOPICS if topic in wanted):
            if isinstance(made := makers[topic](), Fault):
                faults.append(made)
            elif made is not None:
                yield topic, made
        self.faults = tuple(faults)

    def mask_messages(
        self, segmentation: Segmentation, wanted: Collection[str], stamp_ns: int, frame_id: str
    ) -> Iterator[tuple[str, Any]]:
        """For a mask that was recorded."""
        makers = self._mask_makers(segmentation, self._maker.header(stamp_ns, frame_id))
        return ((topic, makers[topic]()) for topic in OF_A_MASK if topic in wanted)

    def label_info(self, stamp_ns: int) -> Any:
        new = self._maker.new
        classes = [
            new("vision_msgs/msg/VisionClass", class_id=index, class_name=name)
            for index, name in enumerate(self.card.classes)
        ]
        header = self._maker.header(stamp_ns)
        return new(LABEL_INFO_TYPE, header=header, class_map=classes, threshold=0.0)

    def _mask_makers(self, found: Segmentation, header: Any) -> dict[str, Callable[[], Any]]:
        maker, overlay = self._maker, cache(found.overlay)
        quality = self._settings.jpeg_quality
        return {
            "mask": lambda: maker.image(found.labels, header),
            "mask/compressed": lambda: maker.png(found.labels, header),
            "color": lambda: maker.image(found.color(), header),
            "overlay": lambda: maker.image(overlay(), header),
            "overlay/compressed": lambda: maker.jpeg(overlay(), header, quality),
        }

    def _scan(self, result: Result) -> Any:
        if isinstance(scan := self.metres.scan(result), Fault):
            return scan
        header = self._maker.header(result.stamp_ns, self._settings.base_frame)
        return self._maker.new(TOPICS["scan"], header=header, **scan.fields())

    def _points(self, result: Result, header: Any) -> Any:
        if isinstance(cloud := self.metres.cloud(result), Fault):
            return cloud
        fields = [self._maker.new("sensor_msgs/msg/PointField", **each) for each in POINT_FIELDS]
        return self._maker.new(TOPICS["points"], header=header, fields=fields, **cloud.fields())

    def _status(self, result: Result, header: Any, faults: list[Fault], now_ns: int) -> Any:
        values = result.status(now_ns, faults)
        text = values["sensors"]
        return self._maker.diagnostics(header, *self._names, result.level, text, values)

    def _autoware_mask(self, result: Result, header: Any) -> Any:
        found = result.segmentation
        ids = self.autoware.ids(found.labels, found.confidence, result.fused)
        fields = image_fields(ids) | {"data": np.frombuffer(run_lengths(ids), np.uint8)}
        return self._maker.new(_IMAGE, header=header, **fields)

    def _registration(self, result: Result, header: Any) -> Any:
        views = result.views
        if not (result.fused and views.aux):
            return None
        greys, _ = Preprocessor(self.card).register(
            views.aux.pixels, views.size, views.aux.gain, views.rig
        )
        return self._maker.image(blend(result.segmentation.picture, greys), header)
