"""From a pair of streams to masks, each with its status."""

from dataclasses import dataclass

from ..core.faults import Code, Fault, Level, joined_codes
from ..inference.segmentation import Segmentation
from ..inference.segmenter import Segmenter
from .camera_pair import CameraPair, Views
from .decoder import Picture
from .pairing import Pair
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
    aux: Picture | None
    faults: tuple[Fault, ...]

    @property
    def fused(self) -> bool:
        return len(self.sensors) == 2

    def status(self, now_ns: int) -> dict[str, str]:
        """The values of `segmentation/status`."""
        return {
            "sensors": "+".join(self.sensors),
            "skew_ms": "" if self.skew_ns is None else f"{self.skew_ns / 1e6:.2f}",
            "age_ms": f"{(now_ns - self.arrival_ns) / 1e6:.2f}",
            "faults": joined_codes(self.faults),
        }


def open_segmenter(settings: Settings) -> Segmenter:
    return Segmenter(
        settings.model,
        settings.backend,
        precision=settings.precision,
        threads=settings.threads or None,
        rig=settings.rig or None,
        roi=settings.roi or None,
        aligned=settings.aligned,
    )


class Pipeline(CameraPair):
    """A pair of cameras with a model."""

    def __init__(
        self, settings: Settings, segmenter: Segmenter, matcher: Matcher | None = None
    ) -> None:
        card, check_sizes = segmenter.card, segmenter.preprocessor.check_sizes
        super().__init__(settings, card.modality, check_sizes, not card.single_sensor, matcher)
        self.segmenter = segmenter

    def process(self, pair: Pair) -> Result | None:
        """The pair's mask, or None if it can give none that deserves trust."""
        views = self.look(pair)
        return self.segment(views) if views else None

    def segment(self, views: Views) -> Result:
        """The second half of `process`. No later pair depends on it. Raises `BackendError`."""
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
            self.segmenter.segment(
                rgb.pixels if rgb else None,
                aux.pixels if aux else None,
                gain=aux.gain if aux else None,
                size=views.size,
            ),
            stamp_ns=stamps_ns[0],
            frame_id=views.frame_id,
            sensors=tuple(used),
            skew_ns=stamps_ns[1] - stamps_ns[0] if rgb and aux else None,
            arrival_ns=min(frame.arrival_ns for frame in used.values()),
            level=Level.OK if rgb and aux else alone,
            aux=aux,
            faults=views.faults,
        )

    def _faults(self, now_ns: int) -> list[Fault]:
        warning = self.segmenter.backend.warning
        slow = [Fault(Code.SLOW_BACKEND, Level.WARN, warning)] if warning else []
        return super()._faults(now_ns) + slow
