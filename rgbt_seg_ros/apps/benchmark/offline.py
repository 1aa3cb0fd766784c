"""`predict`, `evaluate` and `replay`, against decoding, inference and encoding alone.

Figures are for each further frame: a run on a few frames is taken from a run on many, which leaves
start-up out of them. Start-up is given by itself.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from ...bags import open_bag
from ...bags.writer import BagWriter
from ...demo.scene import CLASSES, street_scene
from ...inference.segmenter import Segmenter
from ...sensors.geometry import Size, size_text
from ...sensors.image_files import write_image
from ...tools.evaluate import evaluate
from ...tools.pack import pack
from ...tools.predict import predict
from ...tools.replay import BagOptions, replay
from .timing import SIZES, Plan, Rows

_FEW, _REPEATS = 8, 3


def measure_offline(plan: Plan) -> Rows:
    rows, counts = {}, (_FEW, _FEW + plan.frames // 2)
    for size in SIZES:
        with TemporaryDirectory() as scratch, plan.segmenter() as segment:
            roots = [_write_frames(Path(scratch, str(count)), size, count) for count in counts]
            for command, (tool, bare) in _TOOLS.items():
                few, many = (_fastest(partial(tool, r, plan)) for r in roots)
                bare_few, bare_many = (_fastest(bare(root, segment, size)) for root in roots)
                frame_ms, bare_ms = (
                    (long - short) / (counts[1] - counts[0])
                    for short, long in ((few, many), (bare_few, bare_many))
                )
                rows[f"{command} {size_text(size)}"] = {
                    "frame_ms": frame_ms,
                    "bare_ms": bare_ms,
                    "ratio": frame_ms / bare_ms,
                    "start_up_ms": few - _FEW * frame_ms,
                }
    return rows


def _write_frames(root: Path, size: Size, count: int) -> Path:
    for number in range(count):
        frame = street_scene(time_s=number / 10, size=size)
        write_image(root / f"test/rgb/{number:05}.jpg", frame.rgb)
        write_image(root / f"test/thermal/{number:05}.jpg", frame.aux)
        write_image(root / f"test/labels/{number:05}.png", frame.labels)
    (root / "dataset.yaml").write_text(f"modality: thermal\nclasses: {list(CLASSES)}")
    pack(root, root / "bag")
    return root


def _fastest(run: Callable[[], object]) -> float:
    times_ms = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        run()
        times_ms.append(1000 * (time.perf_counter() - started))
    return min(times_ms)


def _bare(loop: Callable[..., None]) -> Callable[[Path, Segmenter, Size], Callable[[], None]]:
    """Gives a loop an engine call and a result that cost it no preparing."""

    def prepared(root: Path, segment: Segmenter, size: Size) -> Callable[[], None]:
        frame = street_scene(size=size)
        engine = partial(segment.backend.run, *segment.inputs(frame.rgb, frame.aux))
        return partial(loop, root, engine, segment(frame.rgb, frame.aux).labels)

    return prepared


@_bare
def _bare_predict(root: Path, engine: Callable[[], object], labels: np.ndarray) -> None:
    for path in (root / "test/rgb").iterdir():
        picture: Any = cv2.imread(str(path))
        cv2.imread(str(root / "test/thermal" / path.name), cv2.IMREAD_UNCHANGED)
        engine()
        cv2.imwrite(str(root / "bare.png"), labels)
        cv2.imwrite(str(root / "bare.jpg"), picture)


@_bare
def _bare_evaluate(root: Path, engine: Callable[[], object], labels: np.ndarray) -> None:
    for path in root.glob("test/*/*"):
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        if path.parent.name == "rgb":
            engine()


@_bare
def _bare_replay(root: Path, engine: Callable[[], object], labels: np.ndarray) -> None:
    with (
        TemporaryDirectory() as scratch,
        open_bag(root / "bag") as bag,
        BagWriter(Path(scratch, "masks")) as masks,
    ):
        for record in bag.records(list(bag.topics)):
            record.message()
            if record.topic == "/rgb/image":
                engine()
                masks.write_image("/mask", labels, record.log_time_ns)


def _predict(root: Path, plan: Plan) -> object:
    frames = root / "test/rgb", root / "test/thermal"
    choices: dict[str, Any] = {"backend": plan.backend, "precision": plan.precision}
    return predict(root / "masks", *frames, **choices, overwrite=True)


def _evaluate(root: Path, plan: Plan) -> object:
    return evaluate(root, backend=plan.backend, precision=plan.precision)


def _replay(root: Path, plan: Plan) -> object:
    options = BagOptions(parameters={"backend": plan.backend, "precision": plan.precision})
    return replay(root / "bag", root / "replayed", options, overwrite=True)


_TOOLS = {
    "predict": (_predict, _bare_predict),
    "evaluate": (_evaluate, _bare_evaluate),
    "replay": (_replay, _bare_replay),
}
