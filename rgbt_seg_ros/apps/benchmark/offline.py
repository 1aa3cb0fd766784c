"""`predict`, `evaluate` and `replay`, against decoding, inference and encoding on every core.

Figures are for each further frame: a run on a few frames is taken from a run on many, which leaves
start-up out of them. Start-up is given by itself.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import cv2
import numpy as np
import yaml

from ...bags import Record, open_bag
from ...bags.writer import BagWriter
from ...core.background import ahead
from ...datasets import Frame
from ...demo.scene import CLASSES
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
            roots = [
                _write_frames(Path(scratch, str(count)), plan, size, count) for count in counts
            ]
            (frame,) = plan.scenes(size, 1)
            for command, (tool, bare) in _TOOLS.items():
                few, many = (_fastest(partial(tool, r, plan)) for r in roots)
                bare_few, bare_many = (_fastest(bare(root, segment, frame)) for root in roots)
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


def _write_frames(root: Path, plan: Plan, size: Size, count: int) -> Path:
    for number, frame in zip(range(count), cycle(plan.scenes(size))):
        write_image(root / f"test/rgb/{number:05}.jpg", frame.rgb)
        write_image(root / f"test/thermal/{number:05}.jpg", frame.aux)
        write_image(root / f"test/labels/{number:05}.png", frame.labels)
    classes = list(plan.data.classes if plan.data else CLASSES)
    (root / "dataset.yaml").write_text(yaml.safe_dump({"modality": "thermal", "classes": classes}))
    pack(root, root / "bag")
    return root


def _fastest(run: Callable[[], object]) -> float:
    times_ms = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        run()
        times_ms.append(1000 * (time.perf_counter() - started))
    return min(times_ms)


def _bare(loop: Callable[..., None]) -> Callable[[Path, Segmenter, Frame], Callable[[], None]]:
    """Gives a loop an engine call and a result that cost it no preparing."""

    def prepared(root: Path, segment: Segmenter, frame: Frame) -> Callable[[], None]:
        inputs, lock = segment.inputs(frame.rgb, frame.aux), Lock()

        def engine() -> None:
            with lock:
                segment.backend.run(*inputs)

        return partial(loop, root, engine, segment(frame.rgb, frame.aux).labels)

    return prepared


def _on_every_core(work: Callable[[Any], object], items: Iterable[object]) -> None:
    deque(ahead(work, items, len(os.sched_getaffinity(0))), 0)


@_bare
def _bare_predict(root: Path, engine: Callable[[], object], labels: np.ndarray) -> None:
    def work(path: Path) -> None:
        picture: Any = cv2.imread(str(path))
        cv2.imread(str(root / "test/thermal" / path.name), cv2.IMREAD_UNCHANGED)
        engine()
        cv2.imwrite(str(root / f"bare-{path.stem}.png"), labels)
        cv2.imwrite(str(root / f"bare-{path.stem}.jpg"), picture)

    _on_every_core(work, (root / "test/rgb").iterdir())


@_bare
def _bare_evaluate(root: Path, engine: Callable[[], object], labels: np.ndarray) -> None:
    def work(path: Path) -> None:
        for each in path, root / "test/thermal" / path.name, root / f"test/labels/{path.stem}.png":
            cv2.imread(str(each), cv2.IMREAD_UNCHANGED)
        engine()

    _on_every_core(work, (root / "test/rgb").iterdir())


@_bare
def _bare_replay(root: Path, engine: Callable[[], object], labels: np.ndarray) -> None:
    with (
        TemporaryDirectory() as scratch,
        open_bag(root / "bag") as bag,
        BagWriter(Path(scratch, "masks")) as masks,
    ):

        def work(record: Record) -> Record:
            record.message()
            if record.topic == "/rgb/image":
                engine()
            return record

        for record in ahead(work, bag.records(list(bag.topics)), len(os.sched_getaffinity(0))):
            if record.topic == "/rgb/image":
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
