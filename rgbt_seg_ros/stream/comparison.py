"""One pair of pictures, as the alignment check sees them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.modalities import MODALITIES, Modality
from ..rigs.alignment import Agreement, Edges, Verdict, compare
from ..rigs.rig import Rig
from ..rigs.warping import blend, registered
from ..sensors.geometry import Size, resize, size_of
from ..sensors.normalise import DepthRange, normalise
from .decoder import Picture


@dataclass(frozen=True, eq=False)
class Comparison:
    """Nothing is worked out until it is asked for, and nothing twice."""

    rgb: Picture
    aux: Picture
    modality: Modality
    depth_range_m: DepthRange
    _aux_edges: dict[Rig, Edges] = field(default_factory=dict)

    @cached_property
    def rgb_edges(self) -> Edges:
        return Edges.of_rgb(self.rgb.pixels)

    def aux_edges(self, rig: Rig) -> Edges:
        if rig not in self._aux_edges:
            self._aux_edges[rig] = Edges.of_aux(self._greys(rig, size_of(self.rgb_edges.levels)))
        return self._aux_edges[rig]

    def agreement(self, rig: Rig) -> Agreement:
        found = compare(self.rgb_edges, self.aux_edges(rig))
        # Depth's own checks, of encoding and range, catch a colour stream on its topic.
        if found.verdict is Verdict.IS_A_COPY and MODALITIES[self.modality].measures_distance:
            return Agreement(Verdict.AGREES)
        return found

    def picture(self, rig: Rig, width: int) -> np.ndarray:
        """RGB in green and the second sensor in magenta."""
        size = width, max(1, round(width * rig.rgb_size[1] / rig.rgb_size[0]))
        return blend(resize(self.rgb.pixels, size), self._greys(rig, size))

    def _greys(self, rig: Rig, size: Size) -> np.ndarray:
        sensor = MODALITIES[self.modality]
        moved = registered(self.aux.pixels, rig, size, sensor.measures_distance)
        if moved.dtype == np.uint16 and not sensor.measures_distance:
            moved = moved.astype(np.float32)  # It has fewer pixels than a table has entries.
        gain, range_m = self.aux.gain, self.depth_range_m
        return normalise(moved, sensor.normalisation, gain, depth_range_m=range_m)
