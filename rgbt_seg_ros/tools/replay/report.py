"""A replay's HTML report."""

from pathlib import Path

from ...evaluation.report import write_report
from ...evaluation.report.charts import sensor_health
from ...stream.settings import Settings
from .run import Replay

_RIGS: dict[str | None, str] = {
    "aligned": "declared aligned",
    "camera_info": "from CameraInfo and TF",
    "same_view": "none: one view",
    "images": "found from the images",
}


def write_replay_report(path: Path, run: Replay, settings: Settings) -> None:
    window, summary = run.window, run.summary()
    names = {"rgb": "RGB", "aux": window.modality.capitalize()}
    facts = {
        "Bag": str(window.bag.path),
        "Window": "{:.1f} to {:.1f} s".format(*window.span_s),
        **{f"{names[sensor]} topic": topic for topic, sensor in window.cameras.items()},
        "Ground truth": run.truth.name if run.truth else "none",
        "Rig": _RIGS.get(run.masks.rig, settings.rig or "none"),
        "Region of interest": ", ".join(map(str, settings.roi)) or "the whole frame",
        "Time offset": f"{settings.time_offset:g} s",
        "Maximum age": f"{settings.max_age:g} s",
    }
    labels = (
        {"pairs": "Pairs", "single_sensor": "One sensor"}
        if "pairs" in summary
        else {"masks": "Masks"}
    )
    counts = {label: summary[key] for key, label in (labels | {"skipped": "Skipped"}).items()}
    title = window.bag.path.resolve().name
    blends = {
        f"{time_s:.1f} s: {label}": p for label, (time_s, p) in run.masks.registrations.items()
    }
    health = sensor_health(run.timeline)
    write_report(
        path,
        title,
        run.tally,
        facts,
        counts,
        summary["warnings"],
        health,
        blends,
        run.outputs.scans,
    )
