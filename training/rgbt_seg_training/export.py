"""From a checkpoint to one ONNX file: uint8 pixels in, uint8 labels and confidence out."""

import io
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import ceil
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from rgbt_seg_ros.backends.onnxruntime import OnnxRuntimeBackend
from rgbt_seg_ros.backends.openvino import INT8_LOSSES, MOST_INT8_LOSS, cpu_target
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.core.labels import NO_LABEL
from rgbt_seg_ros.datasets import Dataset, Sample, open_dataset
from rgbt_seg_ros.evaluation.tally import Mask, MaskSource, Observation, Tally
from rgbt_seg_ros.export.calibration_frames import dataset_frames
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.inference.preprocessor import Preprocessor
from rgbt_seg_ros.inference.segmenter import Segmenter
from rgbt_seg_ros.models.card import CARD_KEY, ModelCard
from rgbt_seg_ros.models.graph import INPUTS, OUTPUTS, cpu_runner, set_metadata
from rgbt_seg_ros.models.guard import stored_guard
from rgbt_seg_ros.models.model import load_model
from rgbt_seg_ros.models.precision import with_precision
from rgbt_seg_ros.models.stored_weights import with_halved_weights
from rgbt_seg_ros.sensors.geometry import ArrayPair
from rgbt_seg_ros.tools.evaluate import score_samples

from .checkpoint import favour, load_checkpoint
from .confidence import fit_temperature
from .frames import split
from .networks.base import Network
from .networks.thinning import remove_silent_filters
from .recipe import MAX_INPUT_SIDE
from .run_folder import run_datasets, run_recipe

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 35, 200

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exported:
    path: Path
    int8_loss: float | None
    has_int8_ranges: bool

    def describe(self) -> str:
        """With the precision that `auto` gives it on this machine's CPU, and why."""
        backend = "openvino" if find_spec("openvino") else "onnxruntime"
        with Segmenter(self.path, backend, threads=1) as segmenter:
            precision = segmenter.backend.precision
        return (
            f"Wrote {self.path}, which agrees with its checkpoint.\n"
            f"On this CPU it will run in {precision}: {self._why(precision)}."
        )

    def _why(self, precision: str) -> str:
        if not self.has_int8_ranges:
            return "with no dataset (--data), it holds no int8 ranges"
        if self.int8_loss is None:
            return f"it takes {_FEWEST_HELD_OUT} frames with masks to measure what int8 costs"
        cost = f"int8 costs {self.int8_loss:.2f} mIoU"
        if self.int8_loss > MOST_INT8_LOSS:
            return f"{cost}, over the limit of {MOST_INT8_LOSS}. See int8_tuning in training.md"
        if precision == "int8":
            return f"{cost}, within the limit of {MOST_INT8_LOSS}"
        if find_spec("openvino"):
            return f"{cost}, but failed the model's guard"
        return f"{cost}, but only OpenVINO runs it faster"


class Deployed(nn.Module):
    """A network between the camera's pixels and a mask of half their resolution.

    Networks decide at stride 4, so the last doubling adds nothing that is worth its time.
    Confidence stays at the network's own stride.
    """

    def __init__(self, network: Network, temperature: float = 1.0) -> None:
        super().__init__()
        self.network, self.temperature = deepcopy(network), temperature
        for stem in self.network.stems():
            remove_silent_filters(stem)

    def forward(self, rgb: Tensor, aux: Tensor) -> tuple[Tensor, Tensor]:
        # TensorRT only converts uint8 to and from float, and only at the graph's edges.
        logits = self.network(rgb.float().permute(0, 3, 1, 2), aux.float().permute(0, 3, 1, 2))
        rows, columns = (int(side) // 2 for side in rgb.shape[1:3])
        labels = doubled_labels(logits.flatten(0, 1))[None, :rows, :columns]
        confidence = (logits / self.temperature).softmax(1).amax(1) * 255
        return labels.to(torch.uint8), confidence.to(torch.uint8)


def doubled_labels(logits: Tensor) -> Tensor:
    """The best class at each pixel of CxHxW logits, enlarged twofold and linearly, as floats.

    Each quarter of a cell is decided apart, from the cell and its two nearest neighbours. With the
    rows laid end to end, those are plain slices, which cost a CPU far less than a resize.
    """
    rows, columns = map(int, logits.shape[1:])
    own, cells = logits.flatten(1), rows * columns
    padded = torch.cat([own[:, :columns], own, own[:, -columns:]], 1)
    above, below, left, right = (
        padded.narrow(1, columns + step, cells) for step in (-columns, columns, -1, 1)
    )
    # At a side of the image, the next cell in memory lies at the other side.
    column = np.arange(cells) % columns
    has_left, has_right = (torch.tensor(column != side).float() for side in (0, columns - 1))
    quarters = [
        (2 * own + upright + present * beside).argmax(0).float()
        for upright in (above, below)
        for present, beside in ((has_left, left), (has_right, right))
    ]
    return torch.stack(quarters).view(2, 2, rows, columns).permute(2, 0, 3, 1).reshape(2 * rows, -1)


def trace(network: Network, size: tuple[int, int], temperature: float = 1.0) -> onnx.ModelProto:
    width, height = size
    example = tuple(torch.zeros(1, height, width, n, dtype=torch.uint8) for n in (3, 1))
    written = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter writes opset 17 itself, which is what TensorRT 8.6 reads.
        torch.onnx.export(
            Deployed(network, temperature).eval(),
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
    data: Sequence[Path] = (),
    score_split: str | None = None,
    checkpoint_out: Path | None = None,
    model_labelled: bool = False,
    favoured: Mapping[str, float] | None = None,
) -> Exported:
    """`model_labelled` masks can compare two precisions, but cannot calibrate confidence."""
    checkpoint = load_checkpoint(source)
    if checkpoint.network.takes_features:
        raise UserError(
            "A teacher labels frames for training, as teacher=RUN, and is not exported."
        )
    if favoured:
        favour(checkpoint.network, favoured)
    # What int8 costs belongs to one file's calibration, not to the weights.
    scores = {
        name: value
        for name, value in checkpoint.card.scores.items()
        if name not in INT8_LOSSES.values()
    }
    card = replace(checkpoint.card, scores=scores)
    if size and size != card.input_size:
        card = replace(card, input_size=size, scores={})
    datasets = [open_dataset(path) for path in data or run_datasets(Path(source))]
    dataset = datasets[0] if datasets else None
    if score_split and not dataset:
        raise UserError("--score needs --data.")
    frames = [f for each in datasets if each.has_aux for f in dataset_frames(each, card)]
    recipe = run_recipe(Path(source))
    trained: list[Sample] = []
    held_out: list[Sample] = []
    if dataset and model_labelled:
        trained = list(dataset.samples("train"))
    elif dataset and dataset.annotation == "masks":
        trained, held_out = split(dataset, bool(recipe and recipe.train_on_validation))
        held_out = held_out[:: ceil(len(held_out) / _MOST_HELD_OUT) or 1]
    if dataset and len(held_out) >= _FEWEST_HELD_OUT:
        card = fit_temperature(checkpoint.network, card, dataset, held_out)
    network, temperature = checkpoint.network, card.confidence_temperature
    traced = trace(network, card.input_size, temperature)
    graph = finish_model(traced, card, frames)
    if dataset and frames and len(held_out) + len(trained) >= _FEWEST_HELD_OUT:
        # The cost is a difference between two precisions, which training frames show too.
        spread = np.linspace(0, len(trained) - 1, max(0, _FEWEST_HELD_OUT - len(held_out)))
        samples = [*held_out, *(trained[round(place)] for place in spread)]
        logger.info("Measuring int8 on %d frames, %d held out.", len(samples), len(held_out))
        card = replace(card, scores=card.scores | _int8_loss(graph, card, dataset, samples))
    with atomic_path(out) as draft:
        _write_card(graph, card, draft)
        _check(
            Deployed(network, temperature).eval(),
            traced,
            draft,
            [stored_guard(graph).frame, *frames[:2]],
        )
        if dataset and score_split:
            miou = _miou(draft, dataset, dataset.samples(score_split))
            card = replace(card, scores=card.scores | {f"{score_split}_miou": round(miou, 2)})
            _write_card(graph, card, draft)
    if checkpoint_out:
        replace(checkpoint, card=card).save(checkpoint_out, compact=True)
    return Exported(out, card.scores.get(INT8_LOSSES[cpu_target()]), bool(frames))


def parse_favoured(words: Sequence[str]) -> dict[str, float]:
    found = {}
    for word in words:
        if not (match := re.fullmatch(r"(.+)=(-?\d*\.?\d+)", word)):
            raise UserError(f"--favour takes CLASS=NUMBER, such as person=1, not '{word}'.")
        found[match[1]] = float(match[2])
    return found


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)x(\d+)", text.lower())
    if not match or not all(
        32 <= int(side) <= MAX_INPUT_SIDE and int(side) % 2 == 0 for side in match.groups()
    ):
        raise UserError(
            f"'{text}' is not WIDTHxHEIGHT with even sides from 32 to {MAX_INPUT_SIDE}."
        )
    return int(match[1]), int(match[2])


@torch.no_grad()
def _check(
    deployed: Deployed, traced: onnx.ModelProto, path: Path, frames: Sequence[ArrayPair]
) -> None:
    """The graph must match closely. Rounding its kernels to fp16 then moves pixels near ties."""
    backend, unrounded = OnnxRuntimeBackend(load_model(path)), cpu_runner(traced)
    for rgb, aux in frames:
        inputs = torch.tensor(rgb[None]), torch.tensor(aux[None, :, :, None])
        labels, confidence = (each.int().numpy() for each in deployed(*inputs))
        exact = unrounded(rgb, aux)
        close = min(np.mean(exact[0] == labels), np.mean(np.abs(exact[1] - confidence) <= 2))
        stored = np.mean(backend.run(rgb, aux)[0] == labels[0])
        if close < 0.995 or stored < 0.98:
            same = min(close, stored)
            raise UserError(
                f"The export agrees with its checkpoint on only {same:.1%} of pixels, "
                "so it was not written."
            )


def _write_card(graph: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    set_metadata(graph, CARD_KEY, card.to_json())
    onnx.save(with_halved_weights(graph), path, "protobuf")


def _int8_loss(
    graph: onnx.ModelProto, card: ModelCard, dataset: Dataset, samples: Sequence[Sample]
) -> dict[str, float]:
    """The int8 graph's own arithmetic, with VNNI and without, measured on any machine."""
    runs = [
        cpu_runner(each)
        for each in (graph, *(with_precision(graph, "int8", t) for t in INT8_LOSSES))
    ]
    tally, prepare = _tally([MaskSource(card.name, card)] * len(runs), dataset), Preprocessor(card)
    for sample in samples:
        frame = sample.read()
        inputs = prepare(frame.rgb, frame.aux if dataset.has_aux else None)
        labels = (run(inputs.rgb, inputs.aux)[0][0] for run in runs)
        masks = [Mask(inputs.letterbox.to_frame(each, NO_LABEL)) for each in labels]
        tally.add(Observation(sample.name, masks, truth=frame.labels))
    exact, *coarse = (model.matrix.scores().miou for model in tally.models)
    return {
        key: round(exact - each, 2) for key, each in zip(INT8_LOSSES.values(), coarse, strict=True)
    }


def _miou(path: Path, dataset: Dataset, samples: Sequence[Sample]) -> float:
    with Segmenter(path) as segmenter:
        tally = _tally([MaskSource(segmenter.card.name, segmenter.card, segmenter)], dataset)
        for _ in score_samples(dataset, samples, tally):
            pass
    return tally.models[0].matrix.scores().miou


def _tally(sources: Sequence[MaskSource], dataset: Dataset) -> Tally:
    classes, palette = dataset.classes, dataset.palette
    return Tally(sources, classes, palette, dataset.modality, False, dataset.stands_for)
