"""Checkpoints that users keep: safetensors with the model's card."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from rgbt_seg_ros.core.errors import UserError, unknown_name
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.models.card import CARD_KEY, ModelCard

from .networks import build_network
from .networks.base import Network, NetworkSpec
from .settings import parse_settings
from .shipped import SHIPPED

BEST = "best.safetensors"
"""The checkpoint that a run folder stands for."""

_SPEC_KEY = "rgbt_seg.network"


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    card: ModelCard

    def save(self, path: Path, compact: bool = False) -> None:
        """`compact` halves the file by rounding the filters to fp16."""
        weights = {
            name: (values.half() if compact and values.ndim > 1 else values).cpu().contiguous()
            for name, values in self.network.state_dict().items()
        }
        metadata = {CARD_KEY: self.card.to_json(), _SPEC_KEY: json.dumps(asdict(self.network.spec))}
        with atomic_path(path) as draft:
            draft.write_bytes(save(weights, metadata))


def checkpoint_path(source: str | Path) -> Path:
    """From a run folder, a safetensors file or a shipped model's name."""
    path = Path(source)
    if path.is_dir() and (path / BEST).is_file():
        path /= BEST
    elif not path.is_file():
        path = SHIPPED / f"{source}.safetensors"
    if not path.is_file():
        raise UserError(f"{source} is not a checkpoint, a shipped model or a run with a {BEST}.")
    return path


def load_checkpoint(source: str | Path) -> Checkpoint:
    """In evaluation mode."""
    path = checkpoint_path(source)
    try:
        with safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            weights = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        card, spec = metadata[CARD_KEY], json.loads(metadata[_SPEC_KEY])
    except (SafetensorError, KeyError) as error:
        raise UserError(f"{path} is damaged, or was not written by `rgbt-seg train`.") from error
    network = build_network(parse_settings(NetworkSpec, spec))
    network.load_state_dict(weights)
    return Checkpoint(network.eval(), ModelCard.from_json(card, path))


def class_weights_of(network: Network) -> set[str]:
    """The names of the weights that name classes: those whose shape follows their number."""
    spec = network.spec
    wider = build_network(replace(spec, classes=(*spec.classes, ""))).state_dict()
    return {name for name, own in network.state_dict().items() if own.shape != wider[name].shape}


def favour(network: Network, offsets: Mapping[str, float]) -> None:
    """Adds to those classes' logits, which trades misses for false finds."""
    classes, state = network.spec.classes, network.state_dict()
    biases = [state[name] for name in class_weights_of(network) if name.endswith("bias")]
    for label, offset in offsets.items():
        if label not in classes:
            raise unknown_name("class", label, classes)
        for bias in biases:
            bias[classes.index(label)] += offset


def take_weights(source: Network, target: Network) -> None:
    """Start `target` from `source`. Classes are matched by name, and new ones start untrained."""
    old, new = source.spec, target.spec
    if (old.network, old.backbone, old.modality) != (new.network, new.backbone, new.modality):
        raise UserError(
            f"That checkpoint needs network={old.network} backbone={old.backbone} "
            f"modality={old.modality}."
        )
    known = source.state_dict()
    naming = class_weights_of(target)
    for name, weights in target.state_dict().items():
        names_classes = name in naming
        if name not in known or (not names_classes and known[name].shape != weights.shape):
            raise UserError(f"That checkpoint needs options={old.options or {}}.")
        if not names_classes:
            weights.copy_(known[name])
            continue
        for index, label in enumerate(new.classes):
            if label in old.classes and len(weights) == len(new.classes):
                weights[index] = known[name][old.classes.index(label)]
