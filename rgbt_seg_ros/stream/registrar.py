"""Which rig puts the second camera on the RGB image, and whether the images bear it out."""

import logging
from collections import Counter

from ..core.units import MS, SECOND
from ..rigs.alignment import Agreement, Verdict
from ..rigs.calibration.estimate import Calibration
from ..sensors.geometry import same_aspect
from .comparison import Comparison
from .rig_finder import RigFinder
from .rig_sources import Candidate, Layout, Offer, RigSource, RigSources
from .sensor_state import PictureFault, SensorState

log = logging.getLogger(__name__)

_SETTLED_GAP_NS, _SETTLED_PAIRS, _LONGEST_GAP_NS = 240 * MS, 5, 500 * MS
_DOUBTFUL_GAP_NS = 90 * MS

# A check earns two points if it is certain, and else one.
_POINTS_TO_CONFIRM, _POINTS_TO_CONTRADICT, _MOST_POINTS_TO_RETURN = 2, 6, 48
_POINTS_LOST_IN_DOUBT = 0.25
_SHORTEST_CONTRADICTION_NS = 180 * MS
_FORGIVEN_AFTER_NS = 30 * SECOND
_NEAR_MISSES_TO_CALIBRATE = 4


class Registrar:
    """Fuses until the images clearly disagree, and then not until they clearly agree.

    A pair that cannot tell keeps the last verdict. Without a `finder`, it never calibrates.
    """

    def __init__(self, sources: RigSources, finder: RigFinder | None) -> None:
        self.current: Candidate | None = None
        self.misfit: PictureFault | None = None
        """Why the second camera must not be fused."""
        self.found: Calibration | None = None
        """The last one that the images gave, and then confirmed."""
        self._sources, self._finder = sources, finder
        self._offer: Offer | None = None
        self._candidates: list[Candidate] = []
        self._trial: Calibration | None = None
        self._in_favour: Counter[Candidate] = Counter()
        self._against, self._against_since_ns, self._near_misses = 0.0, 0, 0
        self._needed, self._confirmed_ns = _POINTS_TO_CONFIRM, 0
        self._checked_ns: int | None = None
        self._pairs_unchecked = self._turn = 0

    @property
    def is_calibrating(self) -> bool:
        is_a_copy = self.misfit and self.misfit[0] is SensorState.WRONG_STREAM
        return bool(self._finder and self.misfit and not is_a_copy)

    @property
    def overruled(self) -> RigSource | None:
        """What the user gave, if another rig is in use."""
        offer, current = self._offer, self.current
        if self.misfit or not (offer and current):
            return None
        if offer.obstacle and self._sources.has_rig_file:
            return RigSource.FILE
        first = offer.candidates[0] if offer.candidates else current
        return first.source if first is not current and first.source.is_the_users else None

    def fit(self, layout: Layout) -> None:
        """Starts afresh if the cameras, or what is known of them, have changed."""
        offer = self._sources.offer(layout)
        if offer is self._offer:
            return
        before, self._offer = self._offer, offer
        self._candidates = list(offer.candidates)
        self.current = next(iter(self._candidates), None)
        if self.found and before and before.layout.frame_ids == layout.frame_ids:
            self._offer_found(self.found, layout)
        self._in_favour.clear()
        self._against, self._near_misses, self._checked_ns = 0, 0, None
        self._needed, self._trial = _POINTS_TO_CONFIRM, None
        self.forget_frames()
        if offer.obstacle:
            self.misfit = SensorState.UNCALIBRATED, offer.obstacle
        elif offer.is_presumed:
            self.misfit = None
        else:
            rgb, aux = layout.frame_ids
            self.misfit = (
                SensorState.UNCONFIRMED,
                (
                    f"has the frame_id '{aux}' and RGB has '{rgb}', with no rig, or CameraInfo and "
                    "TF, to relate them, and the images have not yet shown that they line up"
                ),
            )

    def forget_frames(self) -> None:
        if self._finder:
            self._finder.forget()

    def check(self, pair: Comparison, time_ns: int) -> None:
        """Call with every pair. It looks at only a few while all is well."""
        if not self._is_due(time_ns):
            return
        if self.misfit and self._candidates:
            self._turn += 1
            self._try(self._candidates[self._turn % len(self._candidates)], pair, time_ns)
        elif self.current:
            self._watch(self.current, pair.agreement(self.current.rig), time_ns)
        imprecise = self._near_misses >= _NEAR_MISSES_TO_CALIBRATE
        wanted = self.is_calibrating or imprecise
        if self._finder and wanted and (found := self._finder.add(pair, time_ns)):
            self._put_on_trial(found, pair, time_ns)

    def _is_due(self, time_ns: int) -> bool:
        self._pairs_unchecked += 1
        waited_ns = _LONGEST_GAP_NS if self._checked_ns is None else time_ns - self._checked_ns
        if self.misfit or self._against:
            due = abs(waited_ns) >= _DOUBTFUL_GAP_NS
        else:
            rested = waited_ns >= _SETTLED_GAP_NS and self._pairs_unchecked >= _SETTLED_PAIRS
            due = rested or abs(waited_ns) >= _LONGEST_GAP_NS
        if due:
            self._checked_ns, self._pairs_unchecked = time_ns, 0
        return due

    def _watch(self, candidate: Candidate, found: Agreement, time_ns: int) -> None:
        """Weighs a check of the rig that is in use, or that would be if it were confirmed."""
        if found.verdict.is_for:
            self._against = 0
            # What the user gave stands unless it is contradicted, and so does a fresh calibration.
            improvable = candidate.source in (RigSource.SAME_VIEW, RigSource.SAVED)
            step = 1 if improvable and found.verdict is Verdict.NEARLY_AGREES else -1
            self._near_misses = min(max(self._near_misses + step, 0), 2 * _NEAR_MISSES_TO_CALIBRATE)
        elif not found.verdict.is_against:
            self._against = max(0.0, self._against - _POINTS_LOST_IN_DOUBT)
        else:
            self._against_since_ns = self._against_since_ns if self._against else time_ns
            self._against = min(self._against + 1 + found.is_certain, _POINTS_TO_CONTRADICT)
            lasted_ns = time_ns - self._against_since_ns
            if self._against >= _POINTS_TO_CONTRADICT and lasted_ns >= _SHORTEST_CONTRADICTION_NS:
                self._contradict(found, time_ns)

    def _contradict(self, found: Agreement, time_ns: int) -> None:
        if not self.misfit:
            self.forget_frames()
            self._in_favour.clear()
            # Cameras that keep failing have to agree for longer each time.
            forgiven = time_ns - self._confirmed_ns > _FORGIVEN_AFTER_NS
            self._needed = 0 if forgiven else min(2 * self._needed, _MOST_POINTS_TO_RETURN)
        self._needed = max(self._needed, _POINTS_TO_CONTRADICT)
        if found.verdict is Verdict.IS_A_COPY:
            self.misfit = SensorState.WRONG_STREAM, f"{found.why}: check its topic"
        elif not (self.misfit and self.misfit[0] is SensorState.UNCALIBRATED):
            self.misfit = SensorState.MISALIGNED, found.why

    def _try(self, candidate: Candidate, pair: Comparison, time_ns: int) -> None:
        found = pair.agreement(candidate.rig)
        if found.verdict.is_for:
            self._in_favour[candidate] += 1 + found.is_certain
        elif found.verdict.is_against:
            self._in_favour[candidate] = 0
        if self._in_favour[candidate] >= self._needed:
            self._adopt(candidate, time_ns)
        elif candidate is self.current:
            self._watch(candidate, found, time_ns)

    def _put_on_trial(self, found: Calibration, pair: Comparison, time_ns: int) -> None:
        assert self._offer
        self._trial = found
        candidate = self._offer_found(found, self._offer.layout)
        if candidate and not self.misfit:
            if pair.agreement(candidate.rig).verdict.is_for:
                self._adopt(candidate, time_ns)
            else:
                self._candidates.remove(candidate)

    def _offer_found(self, found: Calibration, layout: Layout) -> Candidate | None:
        rig = found.fit.mapping.rig()
        if not all(map(same_aspect, layout.sizes, (rig.rgb_size, rig.aux_size))):
            return None
        candidate = Candidate(RigSource.IMAGES, rig.fitted(*layout.sizes, ""))
        kept = [other for other in self._candidates if other.source is not RigSource.IMAGES]
        self._candidates = [*kept, candidate]
        if not self.current or (self.misfit and self.current not in kept):
            self.current = candidate
        return candidate

    def _adopt(self, candidate: Candidate, time_ns: int) -> None:
        self.current, self.misfit, self._confirmed_ns = candidate, None, time_ns
        self._against = self._near_misses = 0
        self.forget_frames()
        if candidate.source is RigSource.IMAGES and self._trial and self._offer and self._finder:
            self.found, self._trial = self._trial, None
            self._finder.succeeded()
            log.info("Calibrated from the images, and fusing. %s", "; ".join(self.found.summary()))
            self._sources.save(self._offer.layout, self.found.text())
