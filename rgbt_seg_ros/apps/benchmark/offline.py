"""`predict`, `evaluate` and `replay`, against decoding, inference and encoding on every core.

A command's frames are timed apart from the rest of it, which is mostly loading the model.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import cv2
import numpy as np

from ...bags import Record, open_bag
from ...bags.writer import BagWriter
from ...core.background import ahead
from ...core.progress import Item, Progress
from ...datasets import Frame
from ...datasets.writing import write_description
from ...demo.scene import CLASSES
from ...inference.segmenter import Segmenter
from ...sensors.geometry import Size, size_text
from ...sensors.image_files import write_image
from ...tools.evaluate import evaluate
from ...tools.pack import pack
from ...tools.predict import predict
from ...tools.replay import BagOptions, replay
from .timing import SIZES, Plan, Rows

_REPEATS = 2


class _Stopwatch:
    """A `Progress` that times the frames which pass through it."""

    elapsed_ms = 0.0

    def __call__(self, items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
        started = time.perf_counter()
        yield from items
        self.elapsed_ms = 1000 * (time.perf_counter() - started)


def measure_offline(plan: Plan) -> Rows:
    rows, count = {}, plan.frames // 2
    for size in SIZES:
        with TemporaryDirectory() as scratch, plan.segmenter() as segment:
            root, (frame,) = _write_frames(Path(scratch), plan, size, count), plan.scenes(size, 1)
            for command, (tool, bare) in _TOOLS.items():
                loop, runs = bare(root, segment, frame), []
                for _ in range(_REPEATS):
                    whole_ms = _timed(partial(tool, root, plan, watch := _Stopwatch()))
                    runs.append((watch.elapsed_ms, _timed(loop), whole_ms - watch.elapsed_ms))
                frames_ms, bare_ms, rest_ms = map(min, zip(*runs, strict=True))
                rows[f"{command} {size_text(size)}"] = {
                    "frame_ms": frames_ms / count,
                    "bare_ms": bare_ms / count,
                    "ratio": frames_ms / bare_ms,
                    "start_up_ms": rest_ms,
                }
    return rows


def _write_frames(root: Path, plan: Plan, size: Size, count: int) -> Path:
    for number, frame in zip(range(count), cycle(plan.scenes(size))):
        write_image(root / f"test/rgb/{number:05}.jpg", frame.rgb)
        write_image(root / f"test/thermal/{number:05}.jpg", frame.aux)
        write_image(root / f"test/labels/{number:05}.png", frame.labels)
    write_description(root, "thermal", plan.data.classes if plan.data else CLASSES)
    pack(root, root / "bag")
    return root


def _timed(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - started)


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


def _predict(root: Path, plan: Plan, progress: Progress) -> object:
    frames = root / "test/rgb", root / "test/thermal"
    choices: dict[str, Any] = {"backend": plan.backend, "precision": plan.precision}
    return predict(root / "masks", *frames, **choices, overwrite=True, progress=progress)


def _evaluate(root: Path, plan: Plan, progress: Progress) -> object:
    return evaluate(root, backend=plan.backend, precision=plan.precision, progress=progress)


def _replay(root: Path, plan: Plan, progress: Progress) -> object:
    options = BagOptions(parameters={"backend": plan.backend, "precision": plan.precision})
    return replay(root / "bag", root / "replayed", options, overwrite=True, progress=progress)


_TOOLS = {
    "predict": (_predict, _bare_predict),
    "evaluate": (_evaluate, _bare_evaluate),
    "replay": (_replay, _bare_replay),
}
