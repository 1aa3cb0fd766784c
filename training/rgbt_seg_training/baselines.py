"""The benchmark's `pytorch` section: our runtime against what a user would write today."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
import torch
from torch.nn import functional

from rgbt_seg_ros.apps.benchmark.timing import (
    SIZES,
    VGA,
    Plan,
    Rows,
    against,
    cycling,
    race,
    spread,
)
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.inference.segmenter import Segmenter
from rgbt_seg_ros.sensors.geometry import ArrayPair, size_of, size_text

from .checkpoint import load_checkpoint
from .export import trace
from .networks import build_network
from .networks.base import Network, network_inputs

logger = logging.getLogger(__name__)


def measure(plan: Plan) -> Rows:
    if plan.threads:
        torch.set_num_threads(plan.threads)
    street = load_checkpoint("street")
    papers = {
        "CAINet": _untrained(plan, street.network, "cainet", "mobilenetv2_100", variant="release"),
        "CFANet": _untrained(plan, street.network, "cfanet", "resnet50"),
    }
    with plan.segmenter() as segment:
        rows = {
            f"street against CAINet, {size_text(size)}": _compare(
                segment, papers["CAINet"], plan.arrays(size), plan
            )
            for size in SIZES
        }
        rows["street against itself"] = _compare(segment, street.network, plan.arrays(VGA), plan)
    for name, network in papers.items():
        with TemporaryDirectory() as folder:
            path, card = Path(folder, "model.onnx"), replace(street.card, name=name, scores={})
            frames = [_as_bytes(*pair) for pair in plan.arrays(VGA, 2)]
            onnx.save(finish_model(trace(network.cpu(), VGA), card, frames), path)
            # Random weights say nothing of which precision is safe, so each is timed.
            for precision in ("fp32", "fp16", "bf16", "int8"):
                try:
                    segment = plan.segmenter(path, precision=precision)
                except UserError as error:
                    logger.warning("%s is not timed in %s. %s", name, precision, error)
                    continue
                with segment:
                    row = f"{name} in {segment.backend.precision} against itself"
                    few = max(4, plan.frames // 10)
                    rows[row] = _compare(segment, network, plan.arrays(VGA), plan, few)
                    if (name, precision) == ("CAINet", "int8"):
                        rows["street against CAINet, both in int8"] = _both_in_int8(segment, plan)
    return rows


def _both_in_int8(other: Segmenter, plan: Plan) -> dict[str, float]:
    pairs = plan.arrays(VGA)
    with plan.segmenter(precision="int8") as segment:
        runners = {"ours": cycling(segment, pairs), "other": cycling(other, pairs)}
        figures = against(race(runners, plan.frames, slow=["other"]), "ours", "other")
    figures["speed_up"] = 1 / figures.pop("ratio")
    return figures


@torch.no_grad()
def _untrained(
    plan: Plan, like: Network, network: str, backbone: str, **options: object
) -> Network:
    """Time does not depend on the weights, once BatchNorm keeps the activations in range."""
    torch.manual_seed(0)
    built = build_network(replace(like.spec, network=network, backbone=backbone, options=options))
    for layer in built.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    planes = zip(*(_as_bytes(*pair) for pair in plan.arrays(VGA, 2)), strict=True)
    built.train()(*network_inputs(*(torch.from_numpy(np.stack(each)) for each in planes)))
    return built.eval()


def _compare(
    segment: Segmenter, network: Network, pairs: list[ArrayPair], plan: Plan, cpu_calls: int = 0
) -> dict[str, float]:
    """`cpu_calls` replaces the plan's, for a model that is slow without a GPU."""
    on_gpu = segment.backend.name == "tensorrt"
    eager = _eager(network, "cuda" if on_gpu else "cpu")
    runners = {"ours": cycling(segment, pairs), "eager": cycling(eager, pairs)}
    if on_gpu:
        times = race(runners, plan.frames)
    else:
        times = race(runners, cpu_calls or plan.frames, slow=["eager"])
    figures, eager_ms = spread(times["ours"]), float(np.median(times["eager"]))
    figures |= {"eager_ms": eager_ms, "speed_up": eager_ms / figures["median_ms"]}
    if on_gpu:
        with Segmenter(segment.model, "onnxruntime") as cpu:
            same = [np.mean(segment(*pair).labels == cpu(*pair).labels) for pair in pairs[:4]]
        figures["percent_as_on_cpu"] = 100 * float(np.mean(same))
    return figures


def _eager(network: Network, device: str) -> Callable[[np.ndarray, np.ndarray], object]:
    """fp32, at the same 640x480 as our model, giving labels and confidence at the frame's size."""
    network.to(device)

    @torch.inference_mode()
    def run(rgb: np.ndarray, thermal: np.ndarray) -> list[np.ndarray]:
        planes = (np.atleast_3d(cv2.resize(each, VGA)) for each in _as_bytes(rgb, thermal))
        batch = (np.ascontiguousarray(each.transpose(2, 0, 1)[None], np.float32) for each in planes)
        logits = network(*(torch.from_numpy(each).to(device) for each in batch))
        if logits.shape[2:] != VGA[::-1]:
            logits = functional.interpolate(logits, VGA[::-1], mode="bilinear")
        confidence, labels = logits[0].softmax(0).max(0)
        results = (each.byte().cpu().numpy() for each in (labels, confidence * 255))
        return [cv2.resize(each, size_of(rgb), interpolation=cv2.INTER_NEAREST) for each in results]

    return run


def _as_bytes(rgb: np.ndarray, thermal: np.ndarray) -> ArrayPair:
    return rgb, ((thermal - thermal.min()) * np.float32(255 / np.ptp(thermal))).astype(np.uint8)
