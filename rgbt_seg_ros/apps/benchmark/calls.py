"""A `Segmenter` call against the bare engine, and the steps around it."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np

from ...backends import BACKENDS, PRECISIONS
from ...bags.writer import stored_image
from ...consumers.autoware import AutowareMap, run_lengths
from ...core.errors import UserError
from ...inference.steady_mask import SteadyMask
from ...rigs.rig import Mapping
from ...sensors.geometry import Size, size_text
from ...sensors.messages import decode_rgb
from ...sensors.steady_gain import SteadyGain
from .timing import SIZES, VGA, Plan, Rows, against, cycling, race

BOSON = 640, 512
BAYER = "bayer_rggb8"


def measure_calls(plan: Plan) -> Rows:
    rows = {}
    for model in ("street", "indoor"):
        with plan.segmenter(model) as segment:
            for size in SIZES:
                # The counts pass for millimetres just as well.
                frames = [
                    (rgb, aux, None) if model == "street" else (rgb, None, aux)
                    for rgb, aux in plan.arrays(size)
                ]
                engine = cycling(segment.backend.run, [segment.inputs(*each) for each in frames])
                times = race({"call": cycling(segment, frames), "engine": engine}, plan.frames)
                rows[f"{model} {size_text(size)}"] = against(times, "call", "engine")
    return rows


def measure_backends(plan: Plan) -> Rows:
    """Each back end in each precision that it can run here, against what `auto` takes."""
    pairs, runners = plan.arrays(VGA), {}
    with ExitStack() as opened:
        for backend, precision in [("auto", "auto"), *product(BACKENDS, PRECISIONS[1:])]:
            with suppress(UserError, ModuleNotFoundError):
                segment = replace(plan, backend=backend, precision=precision).segmenter()
                name = "auto" if backend == "auto" else f"{backend} {precision}"
                runners[name] = cycling(opened.enter_context(segment), pairs)
        times = race(runners, plan.frames // 4)
    return {name: against(times, name, "auto") for name in times}


def measure_steps(plan: Plan) -> Rows:
    """Each step that a frame may need, against one inference."""
    pairs, gain = plan.arrays(VGA), SteadyGain()
    with plan.segmenter() as segment, plan.segmenter(rig=narrower_camera(VGA, VGA).rig()) as rigged:
        autoware = AutowareMap(segment.card.classes, (), 0.9)
        results = [(segment(*pair),) for pair in pairs]
        steady, still = SteadyMask(segment.card.classes), segment.preprocessor(*pairs[0])
        outputs = [each.copy() for each in segment.backend.run(still.rgb, still.aux)]
        bayer, jpeg = ([(make(rgb),) for rgb, _ in pairs] for make in (_bayer_message, _jpeg))
        steps: dict[str, Callable[[int], object]] = {
            "Bayer": cycling(decode_rgb, bayer),
            "JPEG": cycling(decode_rgb, jpeg),
            "steady gain": lambda n: gain.update(pairs[n % len(pairs)][1], time.monotonic_ns()),
            "normalise": cycling(segment.inputs, pairs),
            "normalise and register": cycling(rigged.inputs, pairs),
            "steady mask": lambda _: steady.update(still, *outputs),
            "overlay": cycling(lambda result: result.overlay(), results),
            "run-length mask": cycling(
                lambda r: run_lengths(autoware.ids(r.labels, r.confidence, True)), results
            ),
        }
        engine = cycling(segment.backend.run, [segment.inputs(*pair) for pair in pairs])
        times = race({**steps, "engine": engine}, plan.frames)
    return {name: against(times, name, "engine") for name in steps}


def narrower_camera(rgb_size: Size, aux_size: Size) -> Mapping:
    """A second camera that sees the middle nine tenths of the RGB image's height."""
    scale = 0.9 * rgb_size[1] / aux_size[1]
    x, y = ((whole - scale * part) / 2 for whole, part in zip(rgb_size, aux_size, strict=True))
    return Mapping(rgb_size, aux_size, np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]))


def mosaic(rgb: np.ndarray) -> np.ndarray:
    raw = rgb[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    return raw


def _bayer_message(rgb: np.ndarray) -> object:
    return replace(stored_image(mosaic(rgb), 0, ""), encoding=BAYER)


def _jpeg(rgb: np.ndarray) -> object:
    return SimpleNamespace(format="jpeg", data=cv2.imencode(".jpg", rgb)[1].ravel())
