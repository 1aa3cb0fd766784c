"""The checkpoints that come with the package. Looking among them needs no torch."""

from pathlib import Path

from safetensors import safe_open

from rgbt_seg_ros.models.card import CARD_KEY, ModelCard

SHIPPED = Path(__file__).parent / "checkpoints"


def shipped_teacher(card: ModelCard) -> Path | None:
    """The one with that model's sensors and classes."""
    for path in sorted(SHIPPED.glob("teacher-*.safetensors")):
        with safe_open(path, "numpy") as stored:
            theirs = ModelCard.from_json(stored.metadata()[CARD_KEY], path)
        if (theirs.modality, theirs.classes) == (card.modality, card.classes):
            return path
    return None
