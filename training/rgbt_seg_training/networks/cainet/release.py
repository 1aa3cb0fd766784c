"""The authors' published checkpoints (github.com/YingLv1106/CAINet), as our `release` variant."""

from pathlib import Path

import torch
from torch import Tensor

from rgbt_seg_ros.core.errors import UserError, many_problems
from rgbt_seg_ros.core.labels import default_palette
from rgbt_seg_ros.datasets.public import MFNET_CLASSES, PST900_CLASSES
from rgbt_seg_ros.models.card import ModelCard

from ...checkpoint import Checkpoint
from .. import build_network
from ..base import NetworkSpec

BACKBONE = "mobilenetv2_100"
TRAINING_ONLY = ("rgb_decoder", "aux_decoder", "global_decoder", "target_heads", "auxiliary_heads")
"""The released network lacks these, so they keep their initial weights."""

_DATASETS = {
    len(MFNET_CLASSES): ("MFNet (Ha et al., IROS 2017)", MFNET_CLASSES, (640, 480)),
    len(PST900_CLASSES): ("PST900 (Shivakumar et al., ICRA 2020)", PST900_CLASSES, (1280, 720)),
}
_CLASSIFIER = "classifier_Z1.2.bias"

# Our layers' names, and theirs.
_INVERTED_RESIDUAL = {
    "conv_pw": "0.0",
    "bn1": "0.1",
    "conv_dw": "1.0",
    "bn2": "1.1",
    "conv_pwl": "2",
    "bn3": "3",
}
_STEM = {
    "0": "0.0",
    "1": "0.1",
    "2.0.conv_dw": "1.conv.0.0",
    "2.0.bn1": "1.conv.0.1",
    "2.0.conv_pw": "1.conv.1",
    "2.0.bn2": "1.conv.2",
}
_STAGE_BLOCKS = (range(2, 4), range(4, 7), range(7, 11), range(11, 14), range(14, 17))
_ENCODER = {f"stem.{ours}": theirs for ours, theirs in _STEM.items()} | {
    f"stages.{stage}.{block}.{ours}": f"{number}.conv.{theirs}"
    for stage, numbers in enumerate(_STAGE_BLOCKS)
    for block, number in enumerate(numbers)
    for ours, theirs in _INVERTED_RESIDUAL.items()
}
_CACR = {
    "t1": "theta",
    "t2": "phi",
    "fc1": "node_conv",
    "fc2": "channel_conv",
    "restore": "conv_2",
}
_GCM = {
    "delta": "theta",
    "gamma": "ori",
    "origin": "omg",
    "conv1": "node_conv",
    "conv2": "channel_conv",
}
_DA = {"spatial": "conv1", "widen": "tp", "squeeze": "ca.fc1", "excite": "ca.fc2"}
_ARLM = {
    f"{ours}.{index}": f"{theirs}.{layer}"
    for ours, theirs in (
        *((f"branches.{branch}", f"dilation_conv{branch + 1}") for branch in range(3)),
        ("merge", "conv1"),
        ("guide", "high_out"),
    )
    for index, layer in enumerate(("conv", "bn"))
}
_MODULES = (
    ("rgb_encoder", "mobile_rgb.features", _ENCODER),
    ("aux_encoder", "mobile_dep.features", _ENCODER),
    *((f"cacr.{index}", f"Glore{5 - index}", _CACR) for index in range(3)),
    ("gcm", "CRRM", _GCM),
    *((f"da.{index}", f"lfe{2 - index}", _DA) for index in range(2)),
    *((f"arlm.{index}", f"arm{4 - index}", _ARLM) for index in range(4)),
    ("head", "classifier_Z1", {"0.0": "0.conv", "0.1": "0.bn", "1": "2"}),
)
_LAYERS = {
    f"{our_module}.{ours}": f"{their_module}.{theirs}"
    for our_module, their_module, layers in _MODULES
    for ours, theirs in layers.items()
}


def released_name(name: str) -> str:
    """What the authors call one of our weights."""
    layer, _, tensor = name.rpartition(".")
    return f"{_LAYERS[layer]}.{tensor}"


def import_release(path: Path, name: str) -> Checkpoint:
    released = _read_weights(path)
    count = released[_CLASSIFIER].numel()
    if count not in _DATASETS:
        raise UserError(f"{path} has {count} classes; the authors' have 9 (MFNet) or 5 (PST900).")
    dataset, classes, size = _DATASETS[count]
    spec = NetworkSpec("cainet", BACKBONE, "thermal", classes, {"variant": "release"})
    network = build_network(spec).eval()

    problems = []
    for ours, weights in network.state_dict().items():
        if ours.startswith(TRAINING_ONLY):
            continue
        theirs = released_name(ours)
        if theirs not in released:
            problems.append(f"{theirs} is missing")
        elif released[theirs].shape != weights.shape:
            problems.append(f"{theirs} is {[*released[theirs].shape]}, not {[*weights.shape]}")
        else:
            weights.copy_(released[theirs])
    if problems:
        raise many_problems(f"{path} does not fit the released CAINet", problems)

    card = ModelCard(
        name=name,
        network=f"cainet on {BACKBONE}",
        modality="thermal",
        input_size=size,
        classes=classes,
        palette=default_palette(classes),
        normalisation="camera",
        single_sensor=False,
        training_data=f"{dataset}; trained by Lv, Liu and Li (IEEE TMM 2024)",
        terms="Those of github.com/YingLv1106/CAINet and of the dataset.",
    )
    return Checkpoint(network, card)


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    # The unpickler meets a damaged file with whichever error its bytes happen to cause.
    except Exception as error:
        raise UserError(f"{path} is damaged, or holds more than plain weights.") from error
    weights = {
        name: tensor
        for name, tensor in (stored.items() if isinstance(stored, dict) else ())
        if isinstance(tensor, Tensor)
    }
    if _CLASSIFIER not in weights:
        raise UserError(f"{path} is not a model.pth of the released CAINet: no {_CLASSIFIER}.")
    return weights
