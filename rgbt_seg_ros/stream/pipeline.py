"""From a pair of streams to masks, each with its status."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..core.faults import Code, Fault, Level, joined_codes
from ..core.modalities import MODALITIES
from ..inference.segmentation import Segmentation
from ..inference.segmenter import Segmenter
from ..inference.steady_mask import SteadyMask
from ..rigs.warping import registered
from ..sensors.geometry import Size
from .camera_pair import CameraPair, Needs, Views
from .decoder import Picture
from .pairing import Pair
from .rig_finder import RigFinder
from .rig_sources import given_rig
from .selector import Matcher
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Result:
    segmentation: Segmentation
    stamp_ns: int
    frame_id: str
    """The RGB camera's, even when it is dead."""
    sensors: tuple[str, ...]
    """Those that made the mask, of rgb, thermal and depth."""
    skew_ns: int | None
    """The second sensor's stamp less RGB's, or None for one sensor."""
    arrival_ns: int
    """When the pair's first frame arrived."""
    level: Level
    views: Views
    """What the mask was made from, with the rig, the RGB camera's lens and the robot's frames."""

    @property
    def faults(self) -> tuple[Fault, ...]:
        return self.views.faults

    @cached_property
    def aux(self) -> Picture | None:
        """The second sensor's picture, registered at the RGB frame's size."""
        aux, pixels = self.views.aux, self.registered(self.views.size)
        return replace(aux, pixels=pixels) if aux and pixels is not None else None

    def registered(self, size: Size) -> np.ndarray | None:
        """The second sensor on the whole RGB frame at `size`, in its own units.

        Depth is uint16 millimetres or float metres along the RGB camera's axis.
        """
        aux, rig = self.views.aux, self.views.rig
        is_depth = MODALITIES[self.segmentation.card.modality].measures_distance
        return registered(aux.pixels, rig, size, is_depth) if aux and rig else None

    @property
    def fused(self) -> bool:
        return len(self.sensors) == 2

    def status(self, now_ns: int, further_faults: Iterable[Fault] = ()) -> dict[str, str]:
        """The values of `segmentation/status`."""
        return {
            "sensors": "+".join(self.sensors),
            "skew_ms": "" if self.skew_ns is None else f"{self.skew_ns / 1e6:.2f}",
            "age_ms": f"{(now_ns - self.arrival_ns) / 1e6:.2f}",
            "faults": joined_codes([*self.faults, *further_faults]),
        }


def open_segmenter(settings: Settings, streams: int = 1) -> Segmenter:
    """It holds no rig: each pair brings its own with every frame, or registers beforehand."""
    given_rig(settings)  # A faulty file is named before an engine takes minutes to build.
    return Segmenter(
        settings.model,
        settings.backend,
        precision=settings.precision,
        threads=settings.threads or None,
        roi=settings.roi or None,
        aligned=True,
        streams=streams,
    )


class Pipeline(CameraPair):
    """A pair of cameras with a model, which other pairs may share.

    A live pair has a `name`. It calibrates in the background, and saves its rig under that name.
    """

    def __init__(
        self,
        settings: Settings,
        segmenter: Segmenter,
        matcher: Matcher | None = None,
        name: str | None = None,
    ) -> None:
        finder = RigFinder(in_background=name is not None)
        super().__init__(settings, Needs.of(segmenter), matcher, finder, name)
        self.segmenter = segmenter
        self._steady: WeakKeyDictionary[Segmenter, SteadyMask] = WeakKeyDictionary()

    def process(self, pair: Pair) -> Result | None:
        """The pair's mask, or None if it can give none that deserves trust."""
        views = self.look(pair)
        return self.segment(views) if views else None

    def segment(self, views: Views) -> Result:
        """The second half of `process`. No later `look` depends on it. Raises `BackendError`."""
        rgb, aux = views.rgb, views.aux
        used = {
            kind: frame
            for kind, frame, picture in (
                ("rgb", views.pair.rgb, rgb),
                (self.kinds["aux"], views.pair.aux, aux),
            )
            if frame and picture
        }
        stamps_ns = [frame.stamp_ns for frame in used.values()]
        alone = Level.ERROR if rgb and rgb.exposure else Level.WARN
        return Result(
            self.run(self.segmenter, views),
            stamp_ns=stamps_ns[0],
            frame_id=views.frame_id,
            sensors=tuple(used),
            skew_ns=stamps_ns[1] - stamps_ns[0] if rgb and aux else None,
            arrival_ns=min(frame.arrival_ns for frame in used.values()),
            level=Level.OK if rgb and aux else alone,
            views=views,
        )

    def run(self, segmenter: Segmenter, views: Views) -> Segmentation:
        """Any model's next mask of this stream."""
        rgb, aux = views.rgb, views.aux
        if segmenter not in self._steady:
            self._steady[segmenter] = SteadyMask(segmenter.card.classes)
        return segmenter.segment(
            rgb.pixels if rgb else None,
            aux.pixels if aux else None,
            gain=aux.gain if aux else None,
            size=views.size,
            rig=views.rig,
            steady=self._steady[segmenter] if self.settings.steady_masks else None,
        )

    def _faults(self, now_ns: int) -> list[Fault]:
        warning = self.segmenter.backend.warning
        slow = [Fault(Code.SLOW_BACKEND, Level.WARN, warning)] if warning else []
        return super()._faults(now_ns) + slow
