"""From a checkpoint to one ONNX file: uint8 pixels in, uint8 labels and confidence out."""

import io
import logging
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbt_seg_ros.backends.onnxruntime import OnnxRuntimeBackend
from rgbt_seg_ros.backends.openvino import runs_int8_well
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.datasets import Dataset, Sample, open_dataset
from rgbt_seg_ros.evaluation.tally import MaskSource, Tally
from rgbt_seg_ros.export.calibration_frames import dataset_frames
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.inference.segmenter import Segmenter
from rgbt_seg_ros.models.card import CARD_KEY, INT8_LOSS, ModelCard
from rgbt_seg_ros.models.graph import INPUTS, OUTPUTS, set_metadata
from rgbt_seg_ros.models.guard import stored_guard
from rgbt_seg_ros.models.model import load_model
from rgbt_seg_ros.sensors.geometry import ArrayPair
from rgbt_seg_ros.tools.evaluate import score_samples

from .checkpoint import load_checkpoint
from .networks.base import Network
from .run_folder import run_dataset

_FEWEST_INT8_FRAMES, _MOST_INT8_FRAMES = 40, 200

logger = logging.getLogger(__name__)


class Deployed(nn.Module):
    """A network between the camera's pixels and a mask of half their resolution.

    Networks decide at stride 4, so the last doubling adds nothing that is worth its time.
    Confidence stays at the network's own stride.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor, aux: Tensor) -> tuple[Tensor, Tensor]:
        # TensorRT only converts uint8 to and from float, and only at the graph's edges.
        logits = self.network(rgb.float().permute(0, 3, 1, 2), aux.float().permute(0, 3, 1, 2))
        size = [int(side) // 2 for side in rgb.shape[1:3]]
        # Flat, because OpenVINO's ArgMax is slow on channels-last images.
        scores = functional.interpolate(logits, size, mode="bilinear").flatten(2)
        labels = scores.argmax(1).reshape(1, *size)
        confidence = logits.softmax(1).amax(1) * 255
        return labels.float().to(torch.uint8), confidence.to(torch.uint8)


def trace(network: Network, size: tuple[int, int]) -> onnx.ModelProto:
    width, height = size
    example = tuple(torch.zeros(1, height, width, n, dtype=torch.uint8) for n in (3, 1))
    written = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter writes opset 17 itself, which is what TensorRT 8.6 reads.
        torch.onnx.export(
            Deployed(network).eval(),
            example,
            written,  # type: ignore[arg-type]
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_model_from_string(written.getvalue())


def export_run(
    source: str,
    out: Path,
    size: tuple[int, int] | None = None,
    data: Path | None = None,
    score_split: str | None = None,
    checkpoint_out: Path | None = None,
) -> None:
    checkpoint = load_checkpoint(source)
    # What int8 costs belongs to one file's calibration, not to the weights.
    scores = {name: value for name, value in checkpoint.card.scores.items() if name != INT8_LOSS}
    card = replace(checkpoint.card, scores=scores)
    if size and size != card.input_size:
        card = replace(card, input_size=size, scores={})
    data = data or run_dataset(Path(source))
    dataset = open_dataset(data) if data else None
    if score_split and not dataset:
        raise UserError("--score needs --data.")
    frames = dataset_frames(dataset, card) if dataset else []
    if not frames:
        logger.warning("With no dataset (--data), the file holds no int8 scales.")
    graph = finish_model(trace(checkpoint.network, card.input_size), card, frames)
    with atomic_path(out) as draft:
        onnx.save(graph, draft, "protobuf")
        _check(checkpoint.network, draft, [stored_guard(graph).frame, *frames[:2]])
        if dataset:
            card = replace(card, scores=card.scores | _int8_loss(draft, dataset))
        _write_card(graph, card, draft)
        if dataset and score_split:
            miou = _miou(draft, dataset, dataset.samples(score_split))
            card = replace(card, scores=card.scores | {f"{score_split}_miou": round(miou, 2)})
            _write_card(graph, card, draft)
    if checkpoint_out:
        replace(checkpoint, card=card).save(checkpoint_out, compact=True)
    logger.info("Wrote %s, which agrees with its checkpoint.", out)


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)x(\d+)", text.lower())
    if not match or not all(
        32 <= int(side) <= 8192 and int(side) % 2 == 0 for side in match.groups()
    ):
        raise UserError(f"'{text}' is not WIDTHxHEIGHT with even sides from 32 to 8192.")
    return int(match[1]), int(match[2])


@torch.no_grad()
def _check(network: Network, path: Path, frames: Sequence[ArrayPair]) -> None:
    backend, deployed = OnnxRuntimeBackend(load_model(path)), Deployed(network).eval()
    for rgb, aux in frames:
        expected = deployed(torch.tensor(rgb[None]), torch.tensor(aux[None, :, :, None]))
        labels, confidence = backend.run(rgb, aux)
        same = min(
            np.mean(labels == expected[0][0].numpy()),
            np.mean(np.abs(confidence - expected[1][0].int().numpy()) <= 2),
        )
        if same < 0.995:
            raise UserError(
                f"The export agrees with its checkpoint on only {same:.1%} of pixels, "
                "so it was not written."
            )


def _write_card(graph: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    set_metadata(graph, CARD_KEY, card.to_json())
    onnx.save(graph, path, "protobuf")


def _int8_loss(path: Path, dataset: Dataset) -> dict[str, float]:
    """What int8 costs on the validation frames, where there are enough of them to tell."""
    samples = dataset.training_splits()[1]
    if len(samples) < _FEWEST_INT8_FRAMES or not runs_int8_well():
        return {}
    samples = samples[:: ceil(len(samples) / _MOST_INT8_FRAMES)]
    exact, coarse = (_miou(path, dataset, samples, "openvino", each) for each in ("fp32", "int8"))
    logger.info("On validation frames, int8 costs %.2f mIoU.", exact - coarse)
    return {INT8_LOSS: round(exact - coarse, 2)}


def _miou(
    path: Path,
    dataset: Dataset,
    samples: Sequence[Sample],
    backend: str = "auto",
    precision: str = "auto",
) -> float:
    with Segmenter(path, backend, precision=precision) as segmenter:
        sources = [MaskSource(segmenter.card.name, segmenter.card, segmenter)]
        tally = Tally(sources, dataset.classes, dataset.palette, dataset.modality, False)
        for _ in score_samples(dataset, samples, tally):
            pass
    return tally.models[0].matrix.scores().miou
