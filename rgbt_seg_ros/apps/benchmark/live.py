"""The real node in another process, against a `Segmenter` call in this one."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ...node.playback import play
from ...rigs.rig_files import mapping_text
from ...sensors.geometry import ArrayPair, size_text
from .calls import BAYER, BOSON, FULL_HD, mosaic, narrower_camera
from .timing import SIZES, VGA, Plan, Rows, against, cycling, moving_pairs, race


def measure_node(plan: Plan) -> Rows:
    rows = {}
    for size in SIZES:
        frames = plan.pairs if size == VGA else plan.frames
        rows[f"{size_text(size)}, 30 Hz"] = _run(plan, moving_pairs(size), frames, 30)
    pairs = moving_pairs(VGA)
    rows["640x480, 60 Hz"] = _run(plan, pairs, plan.pairs, 60)
    rows["640x480, 30 Hz, overlay"] = _run(plan, pairs, plan.frames, 30, overlay=True)
    with TemporaryDirectory() as folder:
        rig = Path(folder, "rig.yaml")
        rig.write_text(mapping_text(narrower_camera(FULL_HD, BOSON)))
        cameras = zip(moving_pairs(FULL_HD), moving_pairs(BOSON), strict=True)
        pairs = [(first[0], second[1]) for first, second in cameras]
        rows["1920x1080 Bayer, rig, 30 Hz"] = _run(plan, pairs, plan.frames, 30, rig=rig)
    return rows


def _run(
    plan: Plan,
    pairs: list[ArrayPair],
    frames: int,
    rate_hz: float,
    overlay: bool = False,
    rig: Path | None = None,
) -> dict[str, float]:
    """With a rig, the RGB camera is also a Bayer one."""
    with plan.segmenter(rig=rig) as segment:
        times = race({"call": cycling(segment, pairs)}, plan.frames)
    parameters = {"backend": plan.backend, "precision": plan.precision, "threads": plan.threads}
    if rig:
        parameters["rig"], pairs = str(rig), [(mosaic(rgb), aux) for rgb, aux in pairs]
    encoding = BAYER if rig else "rgb8"
    played = play(
        pairs, "thermal", parameters, frames, rate_hz, rgb_encoding=encoding, overlay=overlay
    )
    figures = against(times | {"node": played.latencies_ms}, "node", "call")
    return figures | {"sent": frames, "lost": played.lost, "memory_mb": played.node_memory_mb}
