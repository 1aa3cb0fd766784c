"""Which of a model's classes each class of a dataset stands for."""

from collections.abc import Mapping, Sequence

from ..core.class_names import means_background, plain_name

StandsFor = Mapping[str, tuple[str, ...]]
"""A dataset's class names, each with the names of a model's. Others stand for their own name."""


def class_sets(
    classes: tuple[str, ...], stands_for: StandsFor, model_classes: tuple[str, ...]
) -> list[frozenset[int]]:
    """For each of `classes`, the model's ids. A background stands for all that are left over."""
    ids = {plain_name(name): index for index, name in enumerate(model_classes)}
    sets = [
        frozenset(ids[key] for key in map(plain_name, stands_for.get(name, (name,))) if key in ids)
        for name in classes
    ]
    if classes and means_background(classes[0]) and classes[0] not in stands_for:
        sets[0] = frozenset(ids.values()).difference(*sets[1:])
    return sets


def merged(sets: Sequence[frozenset[int]]) -> list[list[int]]:
    """Groups of a dataset's ids. Classes that share one of the model's cannot be told apart."""
    groups: list[list[int]] = []
    for index, ids in enumerate(sets):
        touching = [group for group in groups if any(sets[other] & ids for other in group)]
        groups = [group for group in groups if group not in touching]
        groups.append(sorted([index, *(other for group in touching for other in group)]))
    return sorted(groups)
