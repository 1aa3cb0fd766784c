"""A timeline as shapes for inline SVG, in percent of the plot, so that it fits any width."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..timeline import Interval, Timeline

_EVENTS_LISTED = 12


def sensor_health(timeline: Timeline) -> dict[str, Any]:
    start_s, end_s = timeline.span_s
    length_s = max(end_s - start_s, 1e-9)

    def band(name: str, kind: str, events: Sequence[Interval]) -> dict[str, Any]:
        spans = [
            (100 * (e.start_s - start_s) / length_s, 100 * e.duration_s / length_s) for e in events
        ]
        return {"name": name, "kind": kind, "spans": spans, "events": events}

    cameras, stretches = timeline.cameras, timeline.one_sensor_stretches()
    bands = [band(f"No {s.name}", "gap", s.gaps(timeline.reached_s)) for s in cameras.values()]
    for sensor in sorted({event.what for event in stretches}):
        name = f"{'RGB' if sensor == 'rgb' else sensor.capitalize()} alone"
        bands.append(band(name, "alone", [event for event in stretches if event.what == sensor]))
    events = sorted(((event, b["name"]) for b in bands for event in b["events"]), reverse=True)

    streams = [*cameras.items(), ("masks", timeline.masks)]
    rates = {(kind, stream.name): stream.rates_hz() for kind, stream in streams}
    skews = {
        ("peak", "largest"): timeline.skew_ms.peaks,
        ("masks", "mean"): timeline.skew_ms.means(),
    }
    charts = [
        _chart("New frames a second", rates),
        _chart("Skew between the sensors, ms", skews),
        _chart("Mean confidence, %", {("masks", ""): timeline.confidence.means()}, is_percent=True),
    ]
    step_s = _round_up(length_s / 6)
    ticks_s = np.arange(math.ceil(start_s / step_s), end_s / step_s) * step_s
    return {
        "streams": [stream for _, stream in streams],
        "skews": timeline.skews,
        "charts": [chart for chart in charts if chart],
        "bands": bands,
        "ticks": [(100 * (tick_s - start_s) / length_s, f"{tick_s:g} s") for tick_s in ticks_s],
        "events": sorted(events[:_EVENTS_LISTED], key=lambda item: item[0].start_s),
        "more_events": len(events) > _EVENTS_LISTED,
    }


def _chart(
    title: str, lines: Mapping[tuple[str, str], np.ndarray], is_percent: bool = False
) -> dict[str, Any] | None:
    """`lines` are by style and name."""
    values = np.concatenate(list(lines.values()))
    if np.isnan(values).all():
        return None
    top = 100 if is_percent else _round_up(max(1.05 * np.nanmax(values), 1))
    bottom = min(np.nanmin(values) // 10 * 10, 90) if is_percent else 0
    paths = [
        (kind, name, _path(100 * (top - line) / (top - bottom)))
        for (kind, name), line in lines.items()
    ]
    return {"title": title, "top": f"{top:g}", "bottom": f"{bottom:g}", "lines": paths}


def _path(heights: np.ndarray) -> str:
    """A level step for each bin, broken where a bin is empty."""
    steps, pen = [], "M"
    for place, height in enumerate(heights):
        left, right = 100 * place / len(heights), 100 * (place + 1) / len(heights)
        if not math.isnan(height):
            steps.append(f"{pen}{left:.2f} {height:.1f}H{right:.2f}")
        pen = "M" if math.isnan(height) else "L"
    return "".join(steps)


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return unit * next(step for step in (1, 1.5, 2, 3, 4, 5, 10) if step * unit >= value)
