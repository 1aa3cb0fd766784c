"""The real node in another process, against a `Segmenter` call that wakes as often."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from ...node.playback import play
from ...rigs.rig import Mapping
from ...rigs.rig_files import mapping_text
from ...sensors.geometry import ArrayPair, size_text
from .calls import BAYER, BOSON, mosaic, narrower_camera
from .timing import FULL_HD, SIZES, VGA, Plan, Rows, against, cycling, race, spread


def measure_node(plan: Plan) -> Rows:
    rows = {}
    for size in SIZES:
        frames = plan.pairs if size == VGA else plan.frames
        rows[f"{size_text(size)}, 30 Hz"] = _run(plan, plan.arrays(size), frames, 30)
    pairs = plan.arrays(VGA)
    rows["640x480, 60 Hz"] = _run(plan, pairs, plan.pairs, 60)
    rows["640x480, 30 Hz, overlay"] = _run(plan, pairs, plan.frames, 30, ["overlay"])
    with TemporaryDirectory() as folder:
        rig = Path(folder, "rig.yaml")
        mapping = narrower_camera(FULL_HD, BOSON)
        rig.write_text(mapping_text(mapping))
        # Thermal that contradicted its rig would not be fused, and RGB alone would be timed.
        pairs = [(rgb, _through(mapping, heat)) for rgb, heat in plan.arrays(FULL_HD)]
        rows["1920x1080 Bayer, rig, 30 Hz"] = _run(plan, pairs, plan.frames, 30, rig=rig)
    return rows


def measure_cameras(plan: Plan) -> Rows:
    """Four pairs in one node against one, each sending `plan.pairs` frames."""
    rows, pairs = Rows(), plan.arrays(VGA)
    # A node that falls behind may meet one frame of the loop twice running, and call it frozen.
    parameters = _parameters(plan) | {"skip_repeats": False}
    for count, rate_hz in ((1, 30), (4, 20), (4, 30)):
        names = [f"camera{number}" for number in range(count)]
        frames = count * plan.pairs
        played = play(pairs, "thermal", parameters, frames, rate_hz, cameras=names)
        one = next(iter(rows.values()), {"memory_mb": played.node_memory_mb})
        rows[f"{count} x {size_text(VGA)}, {rate_hz} Hz"] = spread(played.latencies_ms) | {
            "rate_hz_each": played.rate_hz / count,
            "lost_percent": 100 * played.lost / frames,
            "cpu_ms_a_pair": played.node_cpu_ms / len(played.answered_ns),
            "memory_mb": played.node_memory_mb,
            "memory_ratio": played.node_memory_mb / one["memory_mb"],
        }
    return rows


def _parameters(plan: Plan) -> dict[str, object]:
    return {"backend": plan.backend, "precision": plan.precision, "threads": plan.threads}


def _through(mapping: Mapping, heat: np.ndarray) -> np.ndarray:
    """What the second camera sees of an image that lies on the RGB frame."""
    return cv2.warpPerspective(heat, np.linalg.inv(mapping.homography), mapping.aux_size)


def _run(
    plan: Plan,
    pairs: list[ArrayPair],
    frames: int,
    rate_hz: float,
    topics: Sequence[str] = (),
    rig: Path | None = None,
) -> dict[str, float]:
    """With a rig, the RGB camera is also a Bayer one."""
    with plan.segmenter(rig=rig) as segment:
        times = race({"call": cycling(segment, pairs)}, plan.frames, 1 / rate_hz)
    parameters = _parameters(plan)
    if rig:
        parameters["rig"], pairs = str(rig), [(mosaic(rgb), aux) for rgb, aux in pairs]
    encoding = BAYER if rig else "rgb8"
    played = play(
        pairs, "thermal", parameters, frames, rate_hz, rgb_encoding=encoding, topics=topics
    )
    figures = against(times | {"node": played.latencies_ms}, "node", "call")
    return figures | {
        "sent": frames,
        "lost": played.lost,
        "memory_mb": played.node_memory_mb,
        "first_mask_s": played.first_mask_s,
    }
