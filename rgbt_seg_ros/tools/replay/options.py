"""What to read from a bag and how to run on it, for every tool that replays one."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...bags import Bag
from ...core.errors import UserError
from ...core.modalities import MODALITIES
from ...evaluation.tally import MaskSource
from ...models.model import load_model
from ...stream.pipeline import open_segmenter
from ...stream.settings import Settings, load_settings
from ..models import open_models
from .window import BagWindow, find_cameras, likely_modality


@dataclass(frozen=True)
class BagOptions:
    topics: Mapping[str, str | None] = field(default_factory=dict)
    """By camera: rgb, thermal or depth. Those left out are found."""
    config: Path | None = None
    """The node's parameter file."""
    namespace: str | None = None
    """Of the node that `config` is read for, where it fits several."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The node's parameters, over `config`."""
    start_s: float = 0.0
    end_s: float | None = None

    def resolve(self, bag: Bag, runs_model: bool = True) -> tuple[Settings, BagWindow]:
        bag.window_ns(self.start_s, self.end_s)
        defaults: dict[str, Any] = {
            "model": MODALITIES[likely_modality(bag, self.topics)].default_model,
            "use_sim_time": "/clock" in bag.topics,
        }
        config, namespace = self.config, self.namespace
        settings = load_settings(config, namespace, **defaults) if config else Settings(**defaults)
        changes = {k: str(v) if isinstance(v, Path) else v for k, v in self.parameters.items()}
        settings = replace(settings, **changes)  # type: ignore[arg-type]
        if runs_model and settings.sync != "nearest":
            raise UserError(
                f"'sync: {settings.sync}' pairs with message_filters, which only the live node "
                "runs. Replay with 'sync: nearest', or score the node's recorded masks with "
                "--mask-topic."
            )
        modality = load_model(settings.model).card.modality
        cameras = find_cameras(bag, modality, self.topics, required=runs_model)
        return settings, BagWindow(bag, modality, cameras, self.start_s, self.end_s)


def open_with_settings(
    rivals: Sequence[str | Path], settings: Settings, window: BagWindow
) -> AbstractContextManager[list[MaskSource]]:
    """The settings' own model, then its rivals."""
    return open_models(
        [settings.model, *rivals],
        window.modality,
        lambda model: open_segmenter(replace(settings, model=model)),
    )
