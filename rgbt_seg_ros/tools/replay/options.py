"""What to read from a bag and how to run on it, for every tool that replays one."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ...bags import Bag
from ...bags.topics import recorded_as
from ...core.errors import UserError
from ...core.modalities import MODALITIES
from ...evaluation.tally import MaskSource
from ...models.model import load_model
from ...stream.pipeline import open_segmenter
from ...stream.settings import Settings, chosen_pair, load_pairs, usual_topic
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
    camera: str | None = None
    """The pair to replay, of the `cameras` in `config`."""

    def resolve(self, bag: Bag, runs_model: bool = True) -> tuple[Settings, BagWindow]:
        bag.window_ns(self.start_s, self.end_s)
        pair, settings = self._pair()
        configured = _configured_topics(bag, settings, pair, self.namespace)
        asked = self.topics if {*self.topics} & {*MODALITIES} else configured
        model = MODALITIES[likely_modality(bag, asked)].default_model
        _, settings = self._pair(model=model, use_sim_time="/clock" in bag.topics)
        changes = {k: str(v) if isinstance(v, Path) else v for k, v in self.parameters.items()}
        settings = replace(settings, **changes)  # type: ignore[arg-type]
        if runs_model and settings.sync != "nearest":
            raise UserError(
                f"'sync: {settings.sync}' pairs with message_filters, which only the live node "
                "runs. Replay with 'sync: nearest', or score the node's recorded masks with "
                "--mask-topic."
            )
        modality = load_model(settings.model).card.modality
        topics = {k: t for k, t in configured.items() if k in ("rgb", modality)} | {**self.topics}
        cameras = find_cameras(bag, modality, topics, required=runs_model)
        return settings, BagWindow(bag, modality, cameras, self.start_s, self.end_s)

    def _pair(self, **defaults: Any) -> tuple[str, Settings]:
        if self.config:
            pairs = load_pairs(self.config, self.namespace, **defaults)
        else:  # Its topics are enough to tell a pair from the others in a bag.
            pairs = {self.camera or "": Settings(**defaults)}
        pair = chosen_pair(pairs, self.camera, str(self.config))
        return pair, pairs[pair]


def _configured_topics(
    bag: Bag, settings: Settings, pair: str, namespace: str | None
) -> dict[str, str]:
    """By kind of camera. A named pair never takes another pair's cameras for want of its own."""
    named = {
        kind: str(PurePosixPath("/", namespace or "", settings.topic(kind, pair)))
        for kind in ("rgb", *MODALITIES)
        if pair or settings.topic(kind) != usual_topic(kind)
    }
    # Those in the bag come first, and so decide between thermal and depth.
    recorded = {kind: topic for kind, topic in named.items() if recorded_as(bag, topic)}
    return recorded | (named if pair else {})


def open_with_settings(
    rivals: Sequence[str | Path], settings: Settings, window: BagWindow
) -> AbstractContextManager[list[MaskSource]]:
    """The settings' own model, then its rivals."""
    return open_models(
        [settings.model, *rivals],
        window.modality,
        lambda model: open_segmenter(replace(settings, model=model)),
    )
