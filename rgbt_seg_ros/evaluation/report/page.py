"""Fills the report's template. Jinja escapes every value, so users' names stay text."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ...core.files import atomic_path
from ...core.labels import NO_LABEL
from ...inference.segmentation import overlay
from ...sensors.image_files import encode_image
from ..shortlist import Shortlist, Snapshot
from ..tally import ModelScores, Tally


def write_report(
    path: Path,
    title: str,
    tally: Tally,
    facts: Mapping[str, str],
    counts: Mapping[str, int] | None = None,
    warnings: Sequence[str] = (),
    health: Mapping[str, Any] | None = None,
    registrations: Mapping[str, np.ndarray] | None = None,
    scans: Mapping[str, np.ndarray] | None = None,
) -> None:
    """`facts` say how the run was set up; the arguments after it are a replay's."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = _number
    page = templates.get_template("report.html.j2").render(
        title=title,
        facts=facts,
        counts=counts or {},
        warnings=warnings,
        health=health,
        registrations={name: _embedded(blend) for name, blend in (registrations or {}).items()},
        scans={name: _embedded(picture) for name, picture in (scans or {}).items()},
        modality=tally.modality,
        classes=[
            (name, "#{:02x}{:02x}{:02x}".format(*colour))
            for name, colour in zip(tally.classes, tally.palette, strict=True)
        ],
        models=[_model(scored) for scored in tally.models],
        worst=_gallery(tally.worst, tally),
        unmasked=_gallery(tally.unmasked, tally),
        least_confident=_gallery(tally.least_confident, tally),
        stages=sorted(tally.timings.stages.items()),
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _model(scored: ModelScores) -> dict[str, Any]:
    counts, pixels = scored.matrix.counts, scored.pixels / max(scored.pixels.sum(), 1)
    labelled = counts.sum(1, keepdims=True)
    return {
        "name": scored.source.name,
        "segmenter": scored.source.segmenter,
        "scores": scored.scores(),
        "unmasked": scored.unmasked,
        "confusion": (100 * counts / np.maximum(labelled, 1)).tolist(),
        "labelled": (100 * labelled.ravel() / max(int(labelled.sum()), 1)).tolist(),
        "present": np.flatnonzero(labelled).tolist(),
        "shares": (100 * pixels[: len(counts)]).tolist(),
        "unseen": 100 * pixels[NO_LABEL],
    }


def _gallery(shortlist: Shortlist[Snapshot], tally: Tally) -> list[dict[str, Any]]:
    def tinted(frame: Snapshot, labels: np.ndarray | None) -> str | None:
        if labels is None:
            return None
        under = next(p for p in (frame.rgb, frame.aux, np.full_like(labels, 90)) if p is not None)
        return _embedded(overlay(under, labels, tally.classes, tally.palette, opacity=0.6))

    return [
        {
            "name": entry.item.name,
            "score": entry.score,
            "rgb": _embedded(entry.item.rgb),
            "aux": _embedded(entry.item.aux),
            "truth": tinted(entry.item, entry.item.truth),
            "masks": [tinted(entry.item, mask) for mask in entry.item.masks],
        }
        for entry in shortlist.entries
    ]


def _embedded(picture: np.ndarray | None) -> str | None:
    if picture is None:
        return None
    return "data:image/jpeg;base64," + b64encode(encode_image(picture, ".jpg", 80)).decode()


def _number(value: float | None, digits: int = 1) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.{digits}f}"
