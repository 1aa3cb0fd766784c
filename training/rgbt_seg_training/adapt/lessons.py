"""The teacher's labels, less all that it is unsure of or contradicts itself on."""

import os
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from rgbt_seg_ros.core.class_names import person_among
from rgbt_seg_ros.core.labels import NO_LABEL
from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.datasets.writing import write_description
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.geometry import resize, size_of

from ..checkpoint import Checkpoint
from ..labeller import Labeller
from .people import joint_chance

_SURE, _LIKELY = 0.6, 0.45
"""The probability that a patch must reach somewhere, and that each of its pixels must."""
_NOT_A_PERSON, _A_PERSON = 0.06, 0.13
"""A distant person fills part of one cell, so no network is ever surer of them than of what is
behind. Taught as that, they would be unlearnt."""
NOBODY = "anything_but_a_person"
"""One more class, after the model's. Lamps and windows, of which a teacher is seldom sure, are
what a student mistakes for people."""


def lesson(teacher: Labeller, model: Checkpoint, frame: Frame) -> np.ndarray:
    """Labels at the RGB image's size, with `NOBODY` where no more than that is sure."""
    sensors = (True, True), (True, False), (False, True)
    both, *alone = (teacher.probabilities(frame, *alive) for alive in sensors)
    # Finer than the teacher's cells, so that edges are smooth, but not as large as a 4K frame.
    finer = [
        functional.interpolate(each[None], scale_factor=4, mode="bilinear")[0]
        for each in (both, *alone)
    ]
    labels, classes = trusted_labels(finer[0], finer[1:]), teacher.card.classes
    if (person := person_among(classes)) is not None:
        chance = joint_chance(finer[0][person], model, frame, person)
        labels[labels == NO_LABEL] = len(classes)
        labels[(chance > _NOT_A_PERSON) & (labels != person)] = NO_LABEL
        if teacher.card.modality == "thermal":
            labels[chance > _A_PERSON] = person
    return resize(labels, size_of(frame.rgb), nearest=True)


def as_training_set(frames: Path, root: Path, card: ModelCard) -> None:
    """A dataset that shares the images of `frames`, for labels that may hold `NOBODY`."""
    (root / "train").mkdir(parents=True, exist_ok=True)
    for sensor in "rgb", card.modality:
        if not (link := root / "train" / sensor).is_symlink():
            link.symlink_to(os.path.relpath(frames / "train" / sensor, link.parent))
    person = person_among(card.classes)
    others = [name for label, name in enumerate(card.classes) if label != person]
    stands_for = {name: [name] for name in card.classes} | {NOBODY: others}
    write_description(root, card.modality, [*card.classes, NOBODY], stands_for=stands_for)


def trusted_labels(both: Tensor, alone: list[Tensor]) -> np.ndarray:
    """From probabilities, classes first: the two sensors' together, and each one's alone.

    A sensor contradicts the pair if it is surer of another class. One that sees nothing, such as
    RGB at night, is rarely that sure. Sureness is judged by the patch, since a threshold on each
    pixel would wear small people away.
    """
    (sureness, labels), *others = (
        [part.cpu().numpy() for part in each.max(0)] for each in (both, *alone)
    )
    likely = sureness >= _LIKELY
    for own_sureness, own_labels in others:
        likely &= (own_labels == labels) | (own_sureness <= sureness)
    trusted = np.full(labels.shape, NO_LABEL, np.uint8)
    for label in np.unique(labels):
        where = likely & (labels == label)
        patches = cv2.connectedComponents(where.view(np.uint8))[1]
        trusted[np.isin(patches, np.unique(patches[where & (sureness >= _SURE)]))] = label
    return trusted
