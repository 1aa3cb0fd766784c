"""A rig file from a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.files import atomic_path, refuse_overwrite
from ..core.modalities import DEFAULT_MODALITY, Modality
from ..rigs.calibration.estimate import UnsureError, estimate
from ..rigs.calibration.greys import before_and_after, gather
from ..rigs.rig import Mapping
from ..sensors.image_files import write_image
from ..stream.sampling import decoded, sample_pairs


@dataclass(frozen=True)
class Calibration:
    mapping: Mapping
    summary: list[str]
    picture: Path


def calibrate(
    bag: Path,
    out: Path,
    modality: Modality = DEFAULT_MODALITY,
    *,
    rgb_topic: str | None = None,
    aux_topic: str | None = None,
    points: Sequence[Sequence[float]] = (),
    frames: int = 60,
    time_offset: float = 0.0,
    rgb_bit_depth: int = 16,
    overwrite: bool = False,
) -> Calibration:
    """Each of `points` is one spot's x and y in the RGB image, then in the other."""
    if not abs(time_offset) < 1e10:
        raise UserError(f"--time-offset must be a number of seconds, not {time_offset}.")
    if out.is_dir() or out.suffix.lower() == ".png":
        raise UserError(f"--out must name a YAML file, such as rig.yaml, not {out}.")
    picture = out.with_suffix(".png")
    refuse_overwrite(out, overwrite)
    refuse_overwrite(picture, overwrite)

    offset_ns = round(time_offset * 1e9)
    messages = sample_pairs(bag, modality, frames, rgb_topic, aux_topic, offset_ns=offset_ns)
    greys = gather(decoded(messages, modality, rgb_bit_depth), modality)
    try:
        found = estimate(greys, np.array(points) if points else None)
    except UnsureError as error:
        raise UserError(
            f"Not sure of the mapping, so no rig was written. {error} Record a minute of varied "
            "scenes in daylight, turning slowly, or match a few spots yourself with --point."
        ) from error

    write_image(picture, before_and_after(greys, found.fit.mapping.rig()))
    with atomic_path(out) as draft:
        draft.write_text(found.text())
    return Calibration(found.fit.mapping, found.summary(), picture)
