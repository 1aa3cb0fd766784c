"""Frames that int8 is calibrated on, as the engine would get them."""

from math import ceil
from pathlib import Path

from ..core.errors import UserError
from ..datasets import Dataset
from ..inference.preprocessor import NetworkInputs, Preprocessor
from ..models.card import ModelCard
from ..sensors.geometry import ArrayPair
from ..sensors.messages import decode_aux, decode_rgb
from ..stream.sampling import sample_pairs

FRAMES = 32


def dataset_frames(dataset: Dataset, card: ModelCard) -> list[ArrayPair]:
    """Spread over the training split."""
    if dataset.modality != card.modality:
        raise UserError(
            f"The model takes {card.modality}, but {dataset.root} holds {dataset.modality}."
        )
    samples, prepare = dataset.samples("train"), Preprocessor(card)
    frames = (sample.read() for sample in samples[:: ceil(len(samples) / FRAMES) or 1])
    return _with_dropouts([prepare(frame.rgb, frame.aux) for frame in frames], card, dataset.root)


def bag_frames(
    bag: Path, card: ModelCard, rgb_topic: str | None = None, aux_topic: str | None = None
) -> list[ArrayPair]:
    """Spread over the bag. No rig is applied: a layer's range does not hang on registration."""
    prepare = Preprocessor(card, aligned=True)
    pairs = sample_pairs(bag, card.modality, FRAMES, rgb_topic, aux_topic)
    inputs = [prepare(decode_rgb(rgb), decode_aux(aux, card.modality)) for rgb, aux in pairs]
    return _with_dropouts(inputs, card, bag)


def _with_dropouts(inputs: list[NetworkInputs], card: ModelCard, source: Path) -> list[ArrayPair]:
    """Some frames lose a sensor, if the model is meant to carry on that way."""
    if not inputs:
        raise UserError(f"{source} has no pair of RGB and {card.modality} images to calibrate on.")
    frames = []
    for index, each in enumerate(inputs):
        without_rgb, without_aux = (card.single_sensor and index % 8 == n for n in (3, 7))
        frames.append((each.rgb * (not without_rgb), each.aux * (not without_aux)))
    return frames
